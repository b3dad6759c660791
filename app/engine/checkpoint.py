"""Says what can be known of a model before it is loaded, and starts an engine on it."""

from transformers import AutoConfig, AutoTokenizer

from app.engine.files import survey, weight_files
from app.engine.interface import Checkpoint, Engine
from app.engine.load_errors import explained
from app.engine.local.devices import choose_device, choose_dtype
from app.engine.local.loading import load_local_engine
from app.engine.local.runners.choosing import with_feasible_quantization
from app.engine.local.runners.native import library
from app.engine.local.weights import model_class, require_known_quantization
from app.engine.settings import EngineSettings


def open_checkpoint(settings: EngineSettings) -> Checkpoint:
    """Downloads the model if it has to."""
    device = choose_device(settings)
    with explained(settings):
        config = AutoConfig.from_pretrained(settings.model, **settings.source)
        model_class(config)
        require_known_quantization(config, None)  # Before the download, where it can be.
        tokenizer = AutoTokenizer.from_pretrained(settings.model, **settings.source)
        if len(tokenizer) <= len(tokenizer.added_tokens_decoder) + 1:
            raise ValueError("it has no tokenizer files.")
        files = weight_files(settings)
        fingerprint, parameters, quantized_type = survey(files)
        require_known_quantization(config, quantized_type)
    folder = files[0].parent
    revision = folder.name if folder.parent.name == "snapshots" else None
    settings = with_feasible_quantization(settings, config, device)
    dtype = choose_dtype(
        settings, device, lambda: library.suits(settings, config) and not library.obstacle(config)
    )
    return Checkpoint(
        settings, config, tokenizer, revision, fingerprint, parameters, str(device), dtype
    )


def load_engine(checkpoint: Checkpoint) -> Engine:
    return load_local_engine(checkpoint)
