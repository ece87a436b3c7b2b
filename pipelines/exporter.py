"""The Exporter: the Trainer's weights as a SavedModel, with questions for the InfraValidator."""

from ..agents.compiled import make_compiler
from ..core.files import remove, staged, write_arrays
from ..core.records import concatenate, with_prefix
from ..serving.cards import ModelCard, write_card
from ..serving.export import export_policy
from ..serving.probe import ANSWER, QUESTION, ROWS
from .artifacts import Artifacts, Exported, read_weights
from .jobs.job import Job
from .runs import Run


def export(job: Job, run: Run, artifacts: Artifacts) -> None:
    record, task, trained = job.record, job.record.task, artifacts.trainer.read()
    policy = job.policy()
    policy.network.set_weights(read_weights(artifacts.weights))
    if policy.reward is not None:
        for variable, value in zip(policy.reward.variables, read_weights(artifacts.reward_weights), strict=True):
            variable.assign(value)
    card = ModelCard(
        algorithm=record.algorithm,
        environment=record.environment,
        task=task,
        signature="masked" if task.masked else "serving_default",
        command=record.command,
        config=record.config,
        seed=record.seed,
        steps=trained.position.steps,
        chosen_at_step=trained.chosen_at_step,
        train_seconds=trained.position.seconds,
        versions=record.versions,
        user_network=record.user_network,
    )
    remove(artifacts.exporter.folder)
    with staged(artifacts.saved_model) as staging:
        signatures = export_policy(policy, task, staging)
        write_card(staging, card)
        job.add_assets(run, policy, staging)

    decide = make_compiler(policy.network.variables, xla=False).compile(policy)
    questions = job.questions(decide, ROWS)
    answers = [decide(question) for question in questions]
    probe = with_prefix(QUESTION, concatenate(questions)) | with_prefix(ANSWER, concatenate(answers))
    write_arrays(artifacts.probe, probe)
    artifacts.exporter.publish(Exported(signatures=signatures))
