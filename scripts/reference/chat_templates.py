"""Records the prompts that transformers makes with each template in a folder, for tests/chat-templates.test.ts.

python scripts/reference/chat_templates.py [FOLDER]
"""

import hashlib
import json
import re
import sys
from datetime import date
from pathlib import Path

from jinja2 import TemplateError
from text_cases import as_sent, message, render_chat
from transformers import AutoTokenizer

FIXTURES = Path(__file__).parent.parent.parent / "tests" / "fixtures"
CONTROL_TOKEN = re.compile(r"<\|\w+\|>|<\w+_of_turn>|\[/?[A-Z_]{4,}\]")


def tool(name, description, **properties):
    parameters = {"type": "object", "properties": properties, "required": list(properties)[:1]}
    return {"type": "function", "function": {"name": name, "description": description, "parameters": parameters}}


def call(call_id, name, arguments):
    return {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}


TOOLS = [
    tool(
        "tide",
        'The tide at a port & its "height" <m>, 물때',
        port={"type": "string", "description": "항구 이름", "enum": ["부산", "Brest"]},
        days={"type": "array", "items": {"type": "integer"}, "description": "Days from now"},
        step={"type": ["number", "string"], "minimum": 0.25, "default": None},
        datum={"anyOf": [{"type": "string"}, {"type": "null"}], "description": "It's the zero"},
        where={"type": "object", "properties": {"items": {"type": "boolean"}}, "additionalProperties": False},
    ),
    tool("now", "The time"),
]
TIDE = call("a1b2c3d4e", "tide", {"port": "부산", "step": 1.0, "days": [2**60, -1], "where": {"b": True, "1": None}})
NOW = call("Z9y8X7w6V", "now", {})
SYSTEM = message("system", " 짧게 답하세요.\n")
ASK = message("user", "부산의 물때는? 🧑‍🚀")
RESULT = message("tool", '{"높이": 1.5}', tool_call_id=TIDE["id"])
THOUGHT = message("assistant", "", reasoning_content="\n조회하자.\n", tool_calls=[TIDE])

CHATS = [
    {"messages": [ASK]},
    {"messages": [SYSTEM, ASK, message("assistant", " 오후 3시요.\n"), message("user", "\n고마워요 ")]},
    {"messages": [ASK, message("assistant", "<think>\n음\n</think>\n\n3시")], "addGenerationPrompt": False},
    {"messages": [ASK], "templateArguments": {"enable_thinking": False}},
    {"messages": [ASK], "tools": TOOLS},
    {"messages": [SYSTEM, ASK, THOUGHT, RESULT], "tools": TOOLS},
    {"messages": [ASK, THOUGHT, RESULT, message("assistant", "1.5 m"), message("user", "내일은?")], "tools": TOOLS},
    {
        "messages": [
            ASK,
            message("assistant", "잠시만요.", tool_calls=[TIDE, NOW]),
            RESULT,
            message("tool", "12:00", tool_call_id=NOW["id"]),
        ],
        "tools": TOOLS,
    },
]


def prompt_of(tokenizer, chat):
    """None where the template refuses the chat."""
    try:
        text = render_chat(tokenizer, chat, tokenize=False)
    except (TemplateError, TypeError, RecursionError):
        return None
    tokens = ",".join(map(str, render_chat(tokenizer, chat)))
    return {"text": text, "tokensSha256": hashlib.sha256(tokens.encode()).hexdigest()}


def record(path):
    """With a tiny model's tokenizer, which is given the template's control tokens."""
    tokenizer = AutoTokenizer.from_pretrained(FIXTURES / "models" / "llama")
    tokenizer.chat_template = path.read_text(encoding="utf-8")
    added = sorted(set(CONTROL_TOKEN.findall(tokenizer.chat_template)) - set(tokenizer.get_vocab()))
    tokenizer.add_tokens(added, special_tokens=True)
    return {"file": path.name, "addedTokens": added, "prompts": [prompt_of(tokenizer, chat) for chat in CHATS]}


def main(folder):
    reference = {
        "date": date.today().isoformat(),
        "chats": [as_sent(chat) for chat in CHATS],
        "templates": [record(path) for path in sorted(folder.glob("*.jinja"))],
    }
    (folder / "prompts.json").write_text(json.dumps(reference, ensure_ascii=False, indent=1) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main(Path(sys.argv[1]) if len(sys.argv) > 1 else FIXTURES / "templates")
