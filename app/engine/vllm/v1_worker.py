"""The worker for vLLM 0.32 on a CPU, whose V2 runner would need a Triton that is not published."""

from typing import Any

import torch

from app.engine.vllm.reading import Pass
from app.engine.vllm.worker import TappedWorker


class TappedV1Worker(TappedWorker):
    def sample_tokens(self, grammar_output: Any) -> Any:
        """vLLM dies rewinding the generator of a seeded request that is still in its prefill."""
        generators = self.model_runner.input_batch.generators
        prefilling = self.model_runner.discard_request_mask.np
        hidden = {index: generators.pop(index) for index in list(generators) if prefilling[index]}
        output = super().sample_tokens(grammar_output)
        generators.update(hidden)
        return output

    def _pass(self, state: Any, output: Any) -> Pass:
        batch, counts = self.model_runner.input_batch, state.scheduler_output.num_scheduled_tokens
        starts = batch.num_computed_tokens_cpu.tolist()
        return Pass(
            [(id_, start, counts[id_]) for id_, start in zip(batch.req_ids, starts, strict=False)],
            self.model_runner.input_ids.gpu,
            state.hidden_states,
            state.aux_hidden_states,
            self._distribution,
            torch.tensor([ids[0] if ids else 0 for ids in output.sampled_token_ids]),
        )
