"""From a budget to rounds of jobs, and a forecast of their error."""
