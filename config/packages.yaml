# The package behind each import, for an image when a project lists no dependencies and the package
# is not installed here. A name is never guessed, since a stranger may own it.
#
# `brings` lists the imports that a library makes only when a training uses it. With `uses_hub`, it
# may download from Hugging Face.
accelerate: { package: accelerate }
albumentations: { package: albumentations }
cv2: { package: opencv-python-headless }
datasets: { package: datasets, uses_hub: true, brings: [pyarrow] }
diffusers: { package: diffusers, uses_hub: true }
einops: { package: einops }
evaluate: { package: evaluate, uses_hub: true }
gymnasium: { package: gymnasium }
h5py: { package: h5py }
huggingface_hub: { package: huggingface-hub, uses_hub: true }
hydra: { package: hydra-core }
lightning: { package: lightning, brings: [tensorboard] }
matplotlib: { package: matplotlib }
numpy: { package: numpy }
omegaconf: { package: omegaconf }
pandas: { package: pandas, brings: [pyarrow] }
peft: { package: peft, uses_hub: true }
PIL: { package: pillow }
pyarrow: { package: pyarrow }
pytorch_lightning: { package: pytorch-lightning, brings: [tensorboard] }
regex: { package: regex }
requests: { package: requests }
safetensors: { package: safetensors }
scipy: { package: scipy }
sentence_transformers: { package: sentence-transformers, uses_hub: true, brings: [accelerate, datasets] }
sentencepiece: { package: sentencepiece }
sklearn: { package: scikit-learn }
tensorboard: { package: tensorboard }
tiktoken: { package: tiktoken }
timm: { package: timm, uses_hub: true }
tokenizers: { package: tokenizers, uses_hub: true }
torch: { package: torch }
torch.utils.tensorboard: { package: torch, brings: [tensorboard] }
torchaudio: { package: torchaudio }
torchmetrics: { package: torchmetrics }
torchvision: { package: torchvision }
tqdm: { package: tqdm }
transformers: { package: transformers, uses_hub: true, brings: [accelerate, tensorboard] }
trl: { package: trl }
wandb: { package: wandb }
yaml: { package: pyyaml }
