"""These tests call a server that scripts/check/clients.ts has started and named in the environment."""

import os
from dataclasses import dataclass

import pytest
from openai import OpenAI


@dataclass(frozen=True)
class Server:
    url: str
    address: str
    key: str
    model: str


@pytest.fixture(scope="session")
def server():
    names = ["CLIENTS_URL", "CLIENTS_GRPC_ADDRESS", "SLIPSTREAM_API_KEY", "CLIENTS_MODEL"]
    return Server(*(os.environ[name] for name in names))


@pytest.fixture(scope="session")
def client(server):
    return OpenAI(base_url=f"{server.url}/v1", api_key=server.key, max_retries=0)
