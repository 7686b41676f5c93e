# Batches of each study, then its tables and figures, then the page.
#
# `snakemake --cores N [--configfile FILE] [--config full=true]` does what `fieldshift run` does.
# fieldshift.campaign.run says why the rules' files are markers and not the results themselves.

from fieldshift.campaign.workflow import (
    OwnRun,
    launcher,
    order_of,
    pattern,
    prerequisites,
    worker,
)
from fieldshift.report import terminal

campaign = OwnRun(workflow, on_start=terminal.show_notes)


localrules:
    all,
    aggregate,
    page,


rule all:
    input:
        campaign.targets,


include: "workflow/rules/batches.smk"
include: "workflow/rules/report.smk"


onsuccess:
    if campaign.run:
        terminal.show_answers(campaign.run)


onerror:
    if campaign.run:
        terminal.say(f"Error: {campaign.run.failure()}")
