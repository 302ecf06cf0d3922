export const DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct";
