# The batches of each study, then its tables and figures, then the page.
#
# `snakemake --cores N [--configfile FILE] [--config full=true]` does what `fieldshift run` does.
# Any table is a target, as in `snakemake --cores N results/field_table1/shifts.csv`.

from fieldshift.campaign.workflow import Campaign
from fieldshift.report.terminal import Messages

campaign = Campaign(workflow, config, workflow.snakefile, Messages())
RESULTS, LOGS = campaign.results, campaign.logs


rule all:
    input:
        f"{RESULTS}/report.html",


include: "workflow/rules/batches.smk"
include: "workflow/rules/report.smk"


onstart:
    campaign.start()


onsuccess:
    campaign.succeed()


onerror:
    campaign.fail()
