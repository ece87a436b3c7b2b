"""The Exporter: the Trainer's weights as a SavedModel, with questions for the InfraValidator."""

from contextlib import closing

from ..agents.compiled import make_compiler
from ..core.files import remove, staged, write_arrays
from ..core.records import concatenate, with_prefix
from ..networks.torsos import NetworkBuilder
from ..serving.cards import ModelCard, write_card
from ..serving.export import export_policy
from ..serving.probe import ANSWER, QUESTION, ROWS
from .artifacts import Artifacts, Exported, read_weights
from .job import Job


def export(job: Job, artifacts: Artifacts) -> None:
    record, task, trained = job.record, job.source.task, artifacts.trainer.read()
    networks = NetworkBuilder(task, job.config.network, job.user_network)
    policy = job.agent_type.make_policy(networks, task, job.config.agent)
    policy.network.set_weights(read_weights(artifacts.weights))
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
    )
    remove(artifacts.exporter.folder)
    with staged(artifacts.saved_model) as staging:
        signatures = export_policy(policy, task, staging)
        write_card(staging, card)

    decide = make_compiler(policy.network.variables, xla=False).compile(policy)
    with closing(job.source.open(1)) as environment:
        questions = [environment.reset([record.seed % 2**31])]
        answers = [decide(questions[0])]
        while len(questions) < ROWS:
            questions.append(environment.step(answers[-1]["action"]).observation)
            answers.append(decide(questions[-1]))
    probe = with_prefix(QUESTION, concatenate(questions)) | with_prefix(ANSWER, concatenate(answers))
    write_arrays(artifacts.probe, probe)
    artifacts.exporter.publish(Exported(signatures=signatures))
