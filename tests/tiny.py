"""Tiny random models of real architectures, made offline and saved as transformers saves them."""

from functools import cache
from pathlib import Path

import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers
from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedTokenizerFast

CHATML = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
BOS, START, END = range(3)  # The ids of <|endoftext|>, <|im_start|> and <|im_end|>.
VOCABULARY = 384

_TEXT = """system user assistant You are a helpful assistant. Question: Answer:
What is the capital of Australia? The capital of Australia is Canberra.
What is the capital of Norway? The capital of Norway is Oslo. The capital of France is Paris.
Who wrote the novel? It was written in 1912 by an author who was born there. I do not know."""

SHAPE = {
    "vocab_size": VOCABULARY,
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_hidden_layers": 3,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 16,
    "max_position_embeddings": 1024,
    "initializer_range": 0.15,  # At the usual 0.02 a model this small ignores its context.
    "tie_word_embeddings": False,  # Tied, it would repeat its last token for ever.
    "bos_token_id": BOS,
    "eos_token_id": END,
    "pad_token_id": None,
}


def build(
    folder: Path,
    architecture: str = "llama",
    *,
    chat_template: str | None = CHATML,
    seed: int = 0,
    **config,
) -> Path:
    """Saves a model of that `model_type` in `folder`. `config` overrides its configuration."""
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        model = AutoModelForCausalLM.from_config(
            AutoConfig.for_model(architecture, **SHAPE | config)
        )
        for parameter in model.parameters():
            if parameter.ndim == 1:  # Gains of one and biases of zero would hide their misuse.
                parameter.data += 0.1 * torch.randn_like(parameter)
    model.save_pretrained(folder)
    tokenizer(chat_template).save_pretrained(folder)
    return folder


def tokenizer(chat_template: str | None = CHATML, *, adds_bos: bool = False):
    """Byte-level, so it encodes any text."""
    backend = Tokenizer.from_str(_trained())
    if adds_bos:
        backend.post_processor = processors.TemplateProcessing(
            single="<|endoftext|> $A", special_tokens=[("<|endoftext|>", BOS)]
        )
    return PreTrainedTokenizerFast(
        tokenizer_object=backend,
        bos_token="<|endoftext|>",
        eos_token="<|im_end|>",
        chat_template=chat_template,
    )


@cache
def _trained() -> str:
    backend = Tokenizer(models.BPE())
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    backend.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=VOCABULARY,
        special_tokens=["<|endoftext|>", "<|im_start|>", "<|im_end|>"],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    backend.train_from_iterator([_TEXT], trainer)
    assert backend.get_vocab_size() == VOCABULARY
    return backend.to_str()
