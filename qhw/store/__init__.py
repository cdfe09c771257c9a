"""The run folder: counts, the ledger of jobs, and the files derived from them."""
