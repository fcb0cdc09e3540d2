"""The yardstick: default PPO as one would first write it, with `generate` and PEFT.

It has the library's model, worlds, losses and settings, and none of its savings.
"""

from pathlib import Path
from typing import Any

import torch
from peft import PeftModel
from transformers import AutoModelForCausalLM, AutoTokenizer

from fidelity.algorithms.gate import qwen_think_gate
from fidelity.algorithms.objective import clipped_objective, forward_kl, importance_ratio
from fidelity.settings import Settings
from fidelity.tasks.lockstep import Lockstep


class PlainLoop:
    def __init__(self, checkpoint: Path, settings: Settings, max_new_tokens: int) -> None:
        base = AutoModelForCausalLM.from_pretrained(checkpoint / "base", use_kernels=False)
        self.model = PeftModel.from_pretrained(base, checkpoint, is_trainable=True)
        self.tokenizer = AutoTokenizer.from_pretrained(checkpoint / "base", padding_side="left")
        self.tokenizer.pad_token = self.tokenizer.eos_token
        self.head = torch.nn.Linear(base.config.hidden_size, 1)
        torch.nn.init.zeros_(self.head.weight)
        torch.nn.init.zeros_(self.head.bias)
        adapters = [p for p in self.model.parameters() if p.requires_grad]
        self.weights = [*adapters, *self.head.parameters()]
        self.optimizer = torch.optim.Adam(self.weights, settings.for_model("learning_rate", True))
        self.settings, self.max_new_tokens = settings, max_new_tokens
        self.worlds = Lockstep(settings)

    def window(self) -> float:
        """Act for one window and update. Returns the mean reward."""
        rows = [row for _ in range(self.settings.rollout_steps) for row in self.act()]
        self.update(*zip(*rows, strict=True))
        return sum(reward for *_, reward in rows) / len(rows)

    def act(self) -> list[tuple[list[int], list[int], float]]:
        end = self.tokenizer.eos_token_id
        texts = [observation + "\n" for observation in self.worlds.observations]
        prompts = self.tokenizer(texts, padding=True, return_tensors="pt")
        self.model.eval()
        output = self.model.generate(
            **prompts, do_sample=True, top_k=0, max_new_tokens=self.max_new_tokens, pad_token_id=end
        )
        padded = output[:, prompts.input_ids.shape[1] :].tolist()
        responses = [ids[: ids.index(end) + 1] if end in ids else ids for ids in padded]
        steps = self.worlds.step(self.tokenizer.batch_decode(responses, skip_special_tokens=True))
        rewards = [step.reward for step in steps]
        return list(zip(prompts.input_ids.tolist(), responses, rewards, strict=True))

    def score(self, ids: torch.Tensor, start: int) -> tuple[Any, Any, Any]:
        output = self.model(
            input_ids=ids, attention_mask=torch.ones_like(ids), output_hidden_states=True
        )
        distribution = output.logits.log_softmax(-1)[:, start - 1 : -1]
        hidden = torch.nn.functional.normalize(output.hidden_states[-1][:, start - 1])
        log_probs = distribution.gather(-1, ids[:, start:, None])[..., 0]
        return log_probs, distribution, self.head(hidden)[:, 0]

    def update(self, prompts: Any, responses: Any, rewards: Any) -> None:
        def padded(rows: Any) -> torch.Tensor:
            return torch.nn.utils.rnn.pad_sequence([torch.tensor(r) for r in rows], True)

        settings, start, returns = self.settings, len(prompts[0]), torch.tensor(rewards)
        ids = torch.cat([torch.tensor(prompts), padded(responses)], dim=1)
        mask = padded([True] * len(response) for response in responses)
        gate = padded(qwen_think_gate(self.tokenizer.convert_ids_to_tokens(r)) for r in responses)
        with torch.no_grad():
            with self.model.disable_adapter():
                _, reference, _ = self.score(ids, start)
            self.model.train()
            old, _, values = self.score(ids, start)
        advantages = returns - values
        advantages = (advantages - advantages.mean()) / (advantages.std() + 1e-8)
        for _ in range(settings.epochs):
            for rows in torch.randperm(len(ids)).split(settings.minibatch_rows):
                new, distribution, values = self.score(ids[rows], start)
                ratio = importance_ratio(new - old[rows], gate[rows], settings.ratio)
                loss = -clipped_objective(ratio, advantages[rows], gate[rows], settings.clip)
                loss += settings.value_weight * (values - returns[rows]).square().mean()
                loss += settings.kl_weight * forward_kl(reference[rows], distribution, mask[rows])
                self.optimizer.zero_grad()
                loss.backward()
                torch.nn.utils.clip_grad_norm_(self.weights, settings.max_gradient_norm)
                self.optimizer.step()
