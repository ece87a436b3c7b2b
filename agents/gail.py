"""Generative adversarial imitation learning (Ho and Ermon 2016): PPO, rewarded by a discriminator."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial

import keras
import numpy as np
from keras import ops

from ..core.records import (
    ACTION,
    TERMINATED,
    Arrays,
    BoxActions,
    Count,
    DiscreteActions,
    Fraction,
    NonNegative,
    Part,
    Positive,
    Size,
    Step,
    Task,
    take,
)
from ..networks import heads
from ..networks.encoders import Tensor, encode_vector
from ..networks.torsos import NetworkBuilder
from .a2c import A2cSettings
from .actions import ActionScale, action_layout
from .base import Context, finite_means, penalties, with_rate
from .compiled import Tensors
from .policies import LearnedReward, StochasticPolicy, run_network
from .ppo import Ppo, PpoSettings
from .replay import NoReplay, layout_of, refuse_if_too_large

# The odds that a termination is the expert's are held below this.
MAX_ODDS = 20
# In steps: what a termination stands for where there is no discount.
MAX_HORIZON = 1_000


class GailSettings(PpoSettings, frozen=True):
    discriminator_updates: Size = 16
    discriminator_rate_share: Positive = 1.0
    discriminator_noise: NonNegative = 0.5
    history_size: Count = 100_000
    history_share: Fraction = 0.5


class Discriminator(LearnedReward):
    """D is the chance that a step is the expert's, and the reward is −log(1 − D), with `ending` for a termination."""

    def __init__(self, networks: NetworkBuilder, task: Task) -> None:
        actions = task.actions
        if isinstance(actions, BoxActions):
            scale = ActionScale(actions)
            # As the environment takes them: a policy's samples are not clipped.
            self._encode, size = lambda action: scale.to_unit(scale.within_bounds(scale.to_unit(action))), scale.size
        else:
            if isinstance(actions, DiscreteActions):
                part = Part(ACTION, (), "int32", sizes=(actions.count,), starts=(actions.start,))
            else:
                part = Part(ACTION, actions.shape, "int32", sizes=actions.counts, starts=actions.starts)
            self._encode, size = partial(encode_vector, part, standardize=False), sum(part.sizes)
        self.network = networks.build(heads.value, action_size=size)
        self.ending = keras.Variable("zeros", (), "float32", trainable=False)
        self.variables = [*self.network.variables, self.ending]

    def __call__(self, inputs: Tensors) -> Tensors:
        return {"reward": ops.softplus(self.logit(inputs)) + ops.cast(inputs[TERMINATED], "float32") * self.ending}

    def logit(self, inputs: Tensors, training: bool = False) -> Tensor:
        return run_network(self.network, inputs | {ACTION: self._encode(inputs[ACTION])}, training)


class Reservoir(NoReplay):
    """A sample of all rollouts (Vitter 1985), in which each doubling of their number has about the same share.

    Otherwise the clumsy first ones, which show where a beginner goes astray, would be outnumbered.
    """

    WHOLE_ROLLOUTS = 4

    def __init__(self, size: int) -> None:
        self._size, self._offered, self._rollouts = size, 0, 0
        self._rows: Arrays = {}

    @property
    def rows(self) -> Arrays:
        return take(self._rows, slice(self._offered))

    def offer(self, rows: Arrays, rng: np.random.Generator) -> None:
        chance = self.WHOLE_ROLLOUTS / (self.WHOLE_ROLLOUTS + self._rollouts)
        chosen = np.flatnonzero(rng.random(len(next(iter(rows.values())))) < chance)
        numbers = self._offered + np.arange(len(chosen))
        slots = np.where(numbers < self._size, numbers, rng.integers(numbers + 1))
        self._put(slots[slots < self._size], take(rows, chosen[slots < self._size]))
        self._offered, self._rollouts = self._offered + len(chosen), self._rollouts + 1

    def state(self) -> Arrays:
        return self.rows | {"counts": np.array([self._offered, self._rollouts])}

    def restore(self, state: Arrays, rows: Iterable[tuple[int, Arrays]]) -> None:
        self._offered, self._rollouts = state["counts"].tolist()
        self._put(np.arange(min(self._offered, self._size)), {n: a for n, a in state.items() if n != "counts"})

    def _put(self, slots: np.ndarray, rows: Arrays) -> None:
        self._rows = self._rows or {n: np.empty((self._size, *a.shape[1:]), a.dtype) for n, a in rows.items()}
        for name, array in rows.items():
            self._rows[name][slots] = array


class Gail(Ppo):
    """The discriminator also sees steps of earlier policies, so that it still judges a beginner when it is exported."""

    settings_type = GailSettings

    settings: GailSettings

    def __init__(self, context: Context, settings: GailSettings) -> None:
        super().__init__(context, settings)
        layout = layout_of(context.task.parts)
        layout |= {ACTION: action_layout(context.task), TERMINATED: ((), "bool")}
        refuse_if_too_large(layout, settings.history_size, "agent.history_size")
        self._columns = list(layout)
        self.replay = self.history = Reservoir(settings.history_size)
        assert isinstance(self.policy.reward, Discriminator)
        self.discriminator: Discriminator = self.track(self.policy.reward)
        self._judging = self.discriminator.network.trainable_variables
        self._judge_optimizer = self.optimizer_for(self._judging)
        self._discriminate = self.compiler.compile(partial(self.compiler.repeat, self._discriminator_step))
        self._reward = self.compiler.compile(self.discriminator)
        self.context = replace(context, rewards=replace(context.rewards, learned=self.rewards_of))

    @classmethod
    def make_policy(cls, networks: NetworkBuilder, task: Task, settings: A2cSettings) -> StochasticPolicy:
        policy = super().make_policy(networks, task, settings)
        policy.reward = Discriminator(networks, task)
        return policy

    def study(self, demonstrations: Arrays) -> None:
        self._expert = self._judged(demonstrations)
        self._spreads = {name: each.std(axis=0) for name, each in self._expert.items() if each.dtype == np.float32}

    def rewards_of(self, steps: Arrays) -> np.ndarray:
        return self._reward(self._judged(steps))["reward"]

    def update(self, steps: Arrays, rate: float) -> dict[str, float]:
        settings, rng, recent = self.settings, self.context.rng, self._judged(steps)
        self.history.offer(recent, rng)
        old = round(settings.history_share * settings.batch_size)
        shares = ((self._expert, settings.batch_size), (self.history.rows, old), (recent, settings.batch_size - old))
        drawn = [
            take(rows, rng.integers(len(rows[ACTION]), size=(settings.discriminator_updates, count)))
            for rows, count in shares
        ]
        batches = {name: np.concatenate([each[name] for each in drawn], axis=1) for name in self._columns}
        # A blur keeps it from learning a few episodes by heart, and from telling the policy by its exploration.
        for name, spread in self._spreads.items():
            batches[name] += (
                settings.discriminator_noise * spread * rng.standard_normal(batches[name].shape, np.float32)
            )
        metrics = finite_means(self._discriminate(with_rate(batches, rate * settings.discriminator_rate_share)))
        self.discriminator.ending.assign(self._worth_of_ending(recent))
        return metrics | super().update({name: a for name, a in steps.items() if name != TERMINATED}, rate)

    def _worth_of_ending(self, recent: Arrays) -> float:
        """A termination leads to a state that is never left (Kostrikov et al. 2019), whose best D is a ratio of counts.

        Without it, rewards that are all positive would teach every agent to put off the end.
        """
        settings = self.settings
        expert, earlier, now = (rows[TERMINATED].mean() for rows in (self._expert, self.history.rows, recent))
        own = settings.history_share * earlier + (1 - settings.history_share) * now
        odds = expert and expert / max(own, expert / MAX_ODDS)
        return float(np.log1p(odds)) * settings.discount / max(1 - settings.discount, 1 / MAX_HORIZON)

    def _judged(self, steps: Arrays) -> Arrays:
        return {name: self.as_stored(steps[name]) if name == ACTION else steps[name] for name in self._columns}

    def _keep(self, action: np.ndarray, step: Step, terminal: np.ndarray) -> None:
        self._chosen[TERMINATED] = step.terminated
        super()._keep(action, step, terminal)

    def _discriminator_step(self, batch: Tensors) -> Tensors:
        def loss() -> tuple[Tensor, Tensors]:
            expert, own = ops.split(self.discriminator.logit(batch, training=True), 2)
            metrics = {
                "loss/discriminator": ops.mean(ops.softplus(-expert) + ops.softplus(own)) / 2,
                "discriminator/expert": ops.mean(ops.sigmoid(expert)),
                "discriminator/policy": ops.mean(ops.sigmoid(own)),
            }
            return metrics["loss/discriminator"] + penalties(self.discriminator.network), metrics

        return self.compiler.descend(self._judge_optimizer, loss, self._judging, batch["learning_rate"])
