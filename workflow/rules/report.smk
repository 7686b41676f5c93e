# These take seconds, so they run where Snakemake does, also when the batches go to a cluster.

for name, study, files in campaign.table_rules():

    rule:
        name:
            name
        input:
            campaign.inputs("tables"),
        output:
            [report(RESULTS + "/{study}/" + file, category="{study}") for file in files],
        log:
            LOGS + "/{study}/tables.log",
        benchmark:
            LOGS + "/{study}/tables.tsv"
        wildcard_constraints:
            study=study,
        localrule: True
        resources:
            mem_mb=500,
        params:
            worker=campaign.worker("tables"),
        shell:
            "{params.worker} {output[0]:q} > {log:q} 2>&1"


rule table:
    """A table of a kind of study that does not name its tables in advance."""
    input:
        campaign.inputs("tables"),
    output:
        RESULTS + "/{study}/{table}.csv",
    log:
        LOGS + "/{study}/table.{table}.log",
    benchmark:
        LOGS + "/{study}/table.{table}.tsv"
    wildcard_constraints:
        study=campaign.studies_without_table_names(),
        table="[^/]+",
    localrule: True
    resources:
        mem_mb=500,
    params:
        worker=campaign.worker("tables"),
    shell:
        "{params.worker} {output:q} > {log:q} 2>&1"


rule figures:
    """A study's figures and its tables for print, all listed in its manifest."""
    input:
        campaign.inputs("figures"),
    output:
        RESULTS + "/{study}/manifest.json",
    log:
        LOGS + "/{study}/figures.log",
    benchmark:
        LOGS + "/{study}/figures.tsv"
    wildcard_constraints:
        study=campaign.studies(),
    localrule: True
    resources:
        mem_mb=500,
    params:
        worker=campaign.worker("figures"),
    shell:
        "{params.worker} {output:q} > {log:q} 2>&1"


rule report:
    """One page with every study's answers, tables and figures."""
    input:
        campaign.inputs("report"),
    output:
        report(f"{RESULTS}/report.html", category="Report"),
    log:
        f"{LOGS}/report.log",
    benchmark:
        f"{LOGS}/report.tsv"
    localrule: True
    resources:
        mem_mb=500,
    params:
        worker=campaign.worker("report"),
    shell:
        "{params.worker} {output:q} > {log:q} 2>&1"
