import asyncio
import json
import queue
import re
import time
from urllib.request import urlopen

import numpy as np
import pytest
import tritonclient.grpc as triton
import tritonclient.grpc.aio as triton_aio
from tritonclient.utils import InferenceServerException

PROMPTS = {"a": "The capital of France is", "b": "def add(a, b):", "c": "똠방각하"}
SAMPLING = {"temperature": "0.8", "top_p": "0.95", "max_tokens": "12", "seed": "1"}
TIMEOUT_S = 120


def tensors(prompt, sampling=SAMPLING, **flags):
    values = {"text_input": prompt, "sampling_parameters": sampling and json.dumps(sampling), **flags}
    inputs = []
    for name, value in values.items():
        if value is None:
            continue
        is_text = isinstance(value, str)
        inputs.append(triton.InferInput(name, [1], "BYTES" if is_text else "BOOL"))
        inputs[-1].set_data_from_numpy(np.array([value.encode()], dtype=object) if is_text else np.array([value]))
    return inputs


def text_of(result):
    return result.as_numpy("text_output")[0].decode()


def is_final(result):
    return result.get_response().parameters["triton_final_response"].bool_param


def metric(server, name, *labels):
    with urlopen(f"{server.url}/metrics") as response:
        samples = re.findall(rf"^{name}(\{{.*\}})? (\S+)$", response.read().decode(), re.MULTILINE)
    return sum(float(value) for found, value in samples if all(label in found for label in labels))


@pytest.fixture
def headers(server):
    return {"authorization": f"Bearer {server.key}"}


@pytest.fixture
def grpc_client(server):
    with triton.InferenceServerClient(server.address) as opened:
        yield opened


@pytest.fixture
def results(grpc_client, headers):
    """Opens the client's stream, and holds what arrives on it."""
    arrived = queue.Queue()
    grpc_client.start_stream(lambda result, error: arrived.put(error or result), headers=headers)
    return arrived


@pytest.fixture(scope="module")
def expected(client, server):
    """The answers by HTTP."""
    sampling = {name: json.loads(value) for name, value in SAMPLING.items()}
    reply = client.completions.create(model=server.model, prompt=list(PROMPTS.values()), **sampling)
    return {request_id: choice.text for request_id, choice in zip(PROMPTS, reply.choices)}


def test_health_and_metadata(grpc_client, server, headers):
    assert grpc_client.is_server_live() and grpc_client.is_server_ready()
    assert grpc_client.is_model_ready(server.model, headers=headers)
    assert not grpc_client.is_model_ready("other", headers=headers)
    assert grpc_client.get_server_metadata(headers=headers).name == "slipstream"
    assert [model.name for model in grpc_client.get_model_repository_index(headers=headers).models] == [server.model]
    metadata = grpc_client.get_model_metadata(server.model, headers=headers, as_json=True)
    assert {"name": "text_output", "datatype": "BYTES", "shape": ["-1"]} in metadata["outputs"]
    config = grpc_client.get_model_config(server.model, headers=headers, as_json=True)["config"]
    assert config["model_transaction_policy"] == {"decoupled": True}
    assert {"name": "stream", "data_type": "TYPE_BOOL", "dims": ["1"], "optional": True} in config["input"]


def test_a_whole_answer_with_every_output(grpc_client, server, headers, expected):
    outputs = ["finish_reason", "cumulative_logprob", "logprobs", "num_input_tokens", "num_output_tokens"]
    inputs = tensors(PROMPTS["a"], {**SAMPLING, "logprobs": 2}, **{f"return_{name}": True for name in outputs})
    result = grpc_client.infer(server.model, inputs, headers=headers, compression_algorithm="gzip")
    assert text_of(result) == PROMPTS["a"] + expected["a"]
    finish, cumulative, logprobs, input_tokens, output_tokens = (result.as_numpy(name)[0] for name in outputs)
    assert (finish, input_tokens, output_tokens) == (b"length", 5, 12)
    chosen = [next(iter(position.values())) for position in json.loads(logprobs)]
    assert "".join(token["decoded_token"] for token in chosen) == expected["a"]
    assert sum(token["logprob"] for token in chosen) == pytest.approx(cumulative)


def test_structured_output(grpc_client, server, headers):
    sampling = {"seed": 1, "structured_outputs": json.dumps({"choice": [" yes", " no"]})}
    assert text_of(grpc_client.infer(server.model, tensors("Well?", sampling), headers=headers)) in [
        "Well? yes",
        "Well? no",
    ]


def test_several_requests_share_a_stream_and_a_bad_one_spoils_nothing(grpc_client, server, results, expected):
    grpc_client.async_stream_infer(server.model, tensors("Hi", {"top_p": "2"}))
    assert "top_p must be" in results.get(timeout=TIMEOUT_S).message()
    for request_id, prompt in PROMPTS.items():
        inputs = tensors(prompt, stream=True)
        grpc_client.async_stream_infer(server.model, inputs, request_id=request_id, enable_empty_final_response=True)
    texts = dict.fromkeys(PROMPTS, "")
    unfinished = set(PROMPTS)
    while unfinished:
        result = results.get(timeout=TIMEOUT_S)
        texts[result.get_response().id] += text_of(result)
        if is_final(result):
            unfinished.remove(result.get_response().id)
    assert texts == expected


def test_the_async_client_with_request_parameters(server, headers, expected):
    async def requests():
        for request_id, prompt in PROMPTS.items():
            inputs = tensors(prompt, None, exclude_input_in_output=True)
            fields = {"outputs": [triton.InferRequestedOutput("text_output")], "parameters": SAMPLING}
            yield {"model_name": server.model, "inputs": inputs, "request_id": request_id, **fields}

    async def answers():
        async with triton_aio.InferenceServerClient(server.address) as opened:
            responses = opened.stream_infer(requests(), headers=headers)
            return {result.get_response().id: text_of(result) async for result, _ in responses}

    assert asyncio.run(answers()) == expected


def test_cancelling_a_stream_ends_all_its_requests(grpc_client, server, results):
    def cancelled():
        return metric(server, "slipstream_requests_ended_total", "ModelStreamInfer", '"cancelled"')

    before = cancelled()
    for request_id, prompt in PROMPTS.items():
        inputs = tensors(prompt, {"ignore_eos": True}, stream=True)
        grpc_client.async_stream_infer(server.model, inputs, request_id=request_id)
    started = set()
    while started != set(PROMPTS):
        started.add(results.get(timeout=TIMEOUT_S).get_response().id)
    grpc_client.stop_stream(cancel_requests=True)
    deadline = time.monotonic() + TIMEOUT_S
    while cancelled() < before + len(PROMPTS) and time.monotonic() < deadline:
        time.sleep(0.05)
    assert cancelled() == before + len(PROMPTS)


def test_a_key_is_needed(grpc_client, server):
    with pytest.raises(InferenceServerException) as refusal:
        grpc_client.infer(server.model, tensors("Hi"))
    assert refusal.value.status() == "StatusCode.UNAUTHENTICATED"
