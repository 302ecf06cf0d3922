"""Writes random bf16 weights into a folder that holds a config.json, to time loading or to convert for a peer."""

import sys
from pathlib import Path

import torch
from transformers import AutoConfig, AutoModelForCausalLM

folder = Path(sys.argv[1])
with torch.device("cuda" if torch.cuda.is_available() else "cpu"):
    model = AutoModelForCausalLM.from_config(AutoConfig.from_pretrained(folder), dtype=torch.bfloat16)
model.save_pretrained(folder, max_shard_size="5GB")
