from .embedded import embedded_model as embedded_model
from .embedded import embedded_tokenizer as embedded_tokenizer
from .language_policy import Policy as Policy
from .loading import seeded_torch as seeded_torch
from .prompt import regime_prefix as regime_prefix
from .tokens import collate as collate
