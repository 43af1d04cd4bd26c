"""Generates text with distilgpt2 on the CPU.

    pip install torch transformers
    nvtxauto examples/generate.py --tokens 20

The first run downloads the model (350 MB) from huggingface.co. The call tree shows what a token
costs in each part of the model, and how much of that is Python around the tensor operations.
"""

import argparse

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer, PreTrainedModel


def load_model(name: str) -> PreTrainedModel:
    return AutoModelForCausalLM.from_pretrained(name).eval()


def generate(model: PreTrainedModel, prompt: list[int], count: int) -> list[int]:
    tokens = torch.tensor([prompt])
    output = model.generate(
        tokens,
        attention_mask=torch.ones_like(tokens),
        do_sample=True,
        min_new_tokens=count,
        max_new_tokens=count,
        pad_token_id=model.config.eos_token_id,
    )
    return output[0].tolist()


def main() -> None:
    parser = argparse.ArgumentParser(description="Generate text with a small language model.")
    parser.add_argument("--prompt", default="The profiler showed that the GPU was")
    parser.add_argument("--tokens", type=int, default=40, help="tokens to generate")
    parser.add_argument("--model", default="distilbert/distilgpt2", help="a name or a folder")
    arguments = parser.parse_args()

    torch.manual_seed(0)
    tokenizer = AutoTokenizer.from_pretrained(arguments.model)
    prompt = tokenizer.encode(arguments.prompt) or [tokenizer.eos_token_id]
    model = load_model(arguments.model)
    print(tokenizer.decode(generate(model, prompt, arguments.tokens)))


if __name__ == "__main__":
    main()
