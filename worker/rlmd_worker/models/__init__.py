"""Model calls through litellm. Import this package before anything else imports litellm."""

import os

# Without these, litellm downloads two of its tables and loads any `.env` file that it finds.
os.environ.update(
    LITELLM_LOCAL_MODEL_COST_MAP="True",
    LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS="True",
    LITELLM_MODE="PRODUCTION",
)
