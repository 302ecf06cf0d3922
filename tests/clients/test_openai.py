import asyncio
from typing import Literal

import openai
import pydantic
import pytest

MESSAGES = [{"role": "user", "content": "What is the capital of France?"}]


class Place(pydantic.BaseModel):
    city: Literal["Paris", "서울"]
    is_capital: bool


@pytest.fixture(scope="module")
def answer(client, server):
    return client.chat.completions.create(model=server.model, messages=MESSAGES, temperature=0)


def test_models(client, server):
    assert [model.id for model in client.models.list()] == [server.model]
    assert client.models.retrieve(server.model).id == server.model


def test_a_chat_fits_the_library_s_own_types(answer):
    type(answer).model_validate(answer.to_dict())
    assert "Paris" in answer.choices[0].message.content
    assert answer.choices[0].finish_reason == "stop"


def test_the_stream_helper_gives_the_same_answer(client, server, answer):
    options = {"temperature": 0, "stream_options": {"include_usage": True}, "logprobs": True, "top_logprobs": 2}
    with client.chat.completions.stream(model=server.model, messages=MESSAGES, **options) as stream:
        final = stream.get_final_completion()
    assert final.choices[0].message.content == answer.choices[0].message.content
    assert len(final.choices[0].logprobs.content) == final.usage.completion_tokens == answer.usage.completion_tokens


def test_an_answer_can_be_sent_back_with_parts_and_nulls(client, server, answer):
    messages = [
        {"role": "developer", "content": [{"type": "text", "text": "Answer briefly."}]},
        *MESSAGES,
        answer.choices[0].message.model_dump(),
        {"role": "user", "content": "And of Italy?"},
    ]
    reply = client.chat.completions.create(
        model=server.model, messages=messages, temperature=0, max_completion_tokens=16, stop=None, n=None, seed=None
    )
    assert "Rome" in reply.choices[0].message.content


def test_the_async_client_gets_each_prompt_s_own_tokens(client, server):
    request = {"model": server.model, "max_tokens": 8, "seed": 3, "extra_body": {"top_k": 20, "ignore_eos": True}}
    prompts = ["Once upon a time", "def add(a, b):", "똠방각하"]

    async def streamed(concurrent, prompt):
        stream = await concurrent.completions.create(prompt=prompt, stream=True, **request)
        return "".join([chunk.choices[0].text async for chunk in stream])

    async def at_once():
        async with openai.AsyncOpenAI(base_url=client.base_url, api_key=server.key) as concurrent:
            return await asyncio.gather(*(streamed(concurrent, prompt) for prompt in prompts))

    together = client.completions.create(prompt=prompts, **request)
    assert asyncio.run(at_once()) == [choice.text for choice in together.choices]


def test_structured_output_is_parsed(client, server):
    reply = client.chat.completions.parse(model=server.model, messages=MESSAGES, seed=1, response_format=Place)
    assert isinstance(reply.choices[0].message.parsed, Place)
    request = {"model": server.model, "messages": MESSAGES, "seed": 1}
    reply = client.chat.completions.create(**request, extra_body={"structured_outputs": {"choice": ["yes", "no"]}})
    assert reply.choices[0].message.content in ["yes", "no"]


def test_a_streamed_tool_call_can_be_answered(client, server):
    request = {"model": server.model, "seed": 1, "tools": [openai.pydantic_function_tool(Place)]}
    required = {"tool_choice": "required", "parallel_tool_calls": False}
    with client.chat.completions.stream(messages=MESSAGES, **request, **required) as stream:
        choice = stream.get_final_completion().choices[0]
    (call,) = choice.message.tool_calls
    assert choice.finish_reason == "tool_calls"
    assert isinstance(call.function.parsed_arguments, Place)
    messages = [*MESSAGES, choice.message, {"role": "tool", "tool_call_id": call.id, "content": "Rain"}]
    reply = client.chat.completions.create(messages=messages, **request, tool_choice="none", max_tokens=4)
    assert reply.usage.completion_tokens > 0


def test_tokenize_and_detokenize(client, server, answer):
    tokenized = client.post(f"{server.url}/tokenize", body={"messages": MESSAGES}, cast_to=object)
    assert tokenized["count"] == answer.usage.prompt_tokens
    text = client.post(f"{server.url}/detokenize", body={"tokens": tokenized["tokens"]}, cast_to=object)["prompt"]
    assert MESSAGES[0]["content"] in text


def test_refusals_are_the_library_s_own_errors(client, server):
    with pytest.raises(openai.BadRequestError) as refusal:
        client.chat.completions.create(model=server.model, messages=MESSAGES, top_p=2, stream=True)
    assert (refusal.value.param, refusal.value.type) == ("top_p", "invalid_request_error")
    assert refusal.value.request_id
    with pytest.raises(openai.NotFoundError):
        client.chat.completions.create(model="other", messages=MESSAGES)
    with pytest.raises(openai.AuthenticationError):
        client.with_options(api_key="wrong").models.list()
