"""What a job will launch next, from the sample jobs that are most like it so far."""

from collections.abc import Collection

from planish.compute.ahead.manifest import Launch, Manifest

LIKELY = 0.25  # of those jobs make a launch that is worth compiling on an idle core
SLACK = 2  # launches; a sample may lack so many more of the job's than the best one, and still be like it


def forecast(manifest: Manifest, facts: tuple[str, ...], made: Collection[Launch]) -> dict[Launch, float]:
    """The launches that are likely to follow those `made`, with their chances, the likeliest first."""
    masks = [manifest.launches[launch] for launch in made if launch in manifest.launches]
    lacking = {
        job: sum(not mask >> job & 1 for mask in masks)
        for job, known in enumerate(manifest.jobs)
        if known == facts
    }
    most = min(lacking.values(), default=0) + SLACK
    alike = sum(1 << job for job, count in lacking.items() if count <= most)
    chances = {
        launch: (mask & alike).bit_count() / alike.bit_count()
        for launch, mask in manifest.launches.items()
        if mask & alike and launch not in made
    }
    # Among equals the manifest's order holds, which has the slowest to compile near its start.
    return dict(sorted((item for item in chances.items() if item[1] >= LIKELY), key=lambda item: -item[1]))
