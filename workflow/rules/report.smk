rule aggregate:
    """One study's tables and figures, from its batches."""
    input:
        prerequisites,
    output:
        touch(pattern("aggregate", "done")),
    log:
        pattern("aggregate", "log"),
    params:
        worker=worker,
    shell:
        "{params.worker} 1 1 > {log} 2>&1"


# report.html, from the studies' tables and figures.
use rule aggregate as page with:
    output:
        touch(pattern("page", "done")),
    log:
        pattern("page", "log"),
