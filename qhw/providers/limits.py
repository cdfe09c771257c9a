"""IBM's limits on a job. Simulated runs keep to them too, so that they cost what the real one would."""

MAX_EXECUTIONS = 10_000_000
MAX_JOB_SECONDS = 3 * 3600
MAX_PAYLOAD_BYTES = 50_000_000  # the lowest figure that IBM has published
BYTES_A_VALUE = 11
JOBS_A_MINUTE = 5
MAX_TAG_LENGTH = 86
MAX_INSTRUCTIONS_A_QUBIT = 26_800_000  # in a job; IBM does not say whether rows and twirls count, so they do here
MAX_RESULT_BITS = 400_000_000  # not IBM's: its client takes about 2.3 bytes for each to fetch a job

# From published logs of real jobs, which IBM's own formula falls short of.
JOB_OVERHEAD_SECONDS = 3.0
LONG_JOB_OVERHEAD = 0.01  # of the time that a job's shots take
SHOT_OVERHEAD_SECONDS = 7e-6  # beside the reset
