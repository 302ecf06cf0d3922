"""The examples for Python and grpcurl, and what else grpcurl is usually asked."""

import json
import subprocess
import sys
from pathlib import Path

EXAMPLES = Path(__file__).parents[2] / "examples/grpc"


def output_of(*command):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def test_the_examples_give_one_answer(server):
    streamed = output_of(sys.executable, EXAMPLES / "generate.py", server.address)
    whole = json.loads(output_of(EXAMPLES / "generate.sh", server.address))["choices"][0]["text"]
    assert "Paris" in whole
    assert streamed == f"{whole}\n"


def test_grpcurl_finds_the_services_by_reflection(server):
    def grpcurl(*words):
        return output_of("grpcurl", "-plaintext", server.address, *words)

    assert {"slipstream.v1.InferenceService", "inference.GRPCInferenceService"} <= set(grpcurl("list").split())
    assert "0 always takes the likeliest token" in grpcurl("describe", "slipstream.v1.Parameters")
    assert json.loads(grpcurl("grpc.health.v1.Health/Check")) == {"status": "SERVING"}
    assert json.loads(grpcurl("inference.GRPCInferenceService/ServerReady")) == {"ready": True}


def test_grpcurl_streams(server, client):
    request = {"prompts": [{"text": "Once upon a time"}], "parameters": {"max_tokens": 8, "seed": 1}}
    flags = ["-plaintext", "-H", f"authorization: Bearer {server.key}", "-d", json.dumps(request)]
    stream = output_of("grpcurl", *flags, server.address, "slipstream.v1.InferenceService/GenerateStream")
    messages = json.loads("[" + stream.replace("}\n{", "},{") + "]")
    text = "".join(choice.get("text", "") for message in messages for choice in message.get("choices", []))
    by_http = client.completions.create(model=server.model, prompt="Once upon a time", max_tokens=8, seed=1)
    assert text == by_http.choices[0].text
