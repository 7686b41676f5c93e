# Snakemake reads this for every command on the Snakefile beside this folder's parent.

# Every file is written whole, so whatever a kill or a failure leaves is sound.
ignore-incomplete: true
keep-incomplete: true
# fieldshift's own lock on the results needs no unlocking after a kill.
nolock: true
# A batch's name holds a hash of its inputs and code.
rerun-triggers: mtime
scheduler: greedy
