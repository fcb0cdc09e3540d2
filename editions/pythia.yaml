# A pretrained model that learns, in under ten minutes on one core:
#
#   fidelity train -f editions/pythia.yaml --out runs/pythia
#
# Add `-p action_tokens qwen_think` to put the gate back.
model: EleutherAI/pythia-14m
environment: scheduling_outbound
task_options: {follows_thought: 1}
action_tokens: all
learning_rate: 0.0003

# Nine tenths of its weights serve its vocabulary, of which the task uses under a hundredth.
vocabulary: task
# Adapters alone do not teach so small a model the task.
supervised_weights: all
supervised_steps: 600
supervised_rows: 32
supervised_rate: 0.001
