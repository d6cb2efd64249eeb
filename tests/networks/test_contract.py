"""What every network must do. A new one joins by an entry in NETWORKS."""

from functools import partial

import numpy as np
import onnxruntime
import pytest
import torch

from sonobundle.custom_nets.classifier import ImageClassifier
from sonobundle.custom_nets.contrastive_encoder import ContrastiveEncoder
from sonobundle.custom_nets.ensemble import ClassifierEnsemble, Ensemble, JoinedEncoders
from sonobundle.custom_nets.inception_unet import InceptionUNet
from sonobundle.custom_nets.mfef_unet import ENCODER_BLOCKS, MFEFUNet
from sonobundle.custom_nets.noisy_activations import ACTIVATIONS, NOISE_FORMS
from sonobundle.engines.networks import load_state, save_state
from sonobundle.training.saving import export_graph

SIZE, MAP, CLASSES = 64, (1, 64, 64), (3,)
mfef = partial(MFEFUNet, widths=(20, 20, 24, 24, 32))
inception = partial(InceptionUNet, widths=(8, 8, 12, 16, 16))
classifier = partial(ImageClassifier, classes=3, image_size=SIZE)

NETWORKS = {
    **{f"mfef-{block}": (partial(mfef, block=block), MAP) for block in ENCODER_BLOCKS},
    "mfef-without-sfa": (partial(mfef, sfa=False), MAP),
    "mfef-without-crf": (partial(mfef, crf=False), MAP),
    "mfef-on-backbone": (partial(mfef, backbone="test_convnext", presence=True), MAP),
    "mfef-with-mirrors": (partial(mfef, block="plain", mirror=True), MAP),
    **{f"inception-{name}": (partial(inception, activation=name), MAP) for name in ACTIVATIONS},
    **{f"inception-{form}": (partial(inception, noise=form, half_normal=True), MAP) for form in NOISE_FORMS},
    "inception-on-backbone": (partial(inception, backbone="test_resnet", presence=True), MAP),
    **{
        name: (partial(classifier, name), CLASSES)
        for name in (
            "test_vit",
            "test_resnet",
            "vgg11",
            "shufflenet_v2_x0_5",
            "mobilenetv2_035",
            "mobilenetv3_small_050",
        )
    },
    "mean-max": (partial(classifier, "test_convnext", pooling="mean_max"), CLASSES),
    "mean-max-vit": (partial(classifier, "test_vit", pooling="mean_max"), CLASSES),
    "ensemble": (lambda: Ensemble([inception(activation="relu").eval() for _ in range(2)]), MAP),
    "classifier-ensemble": (lambda: ClassifierEnsemble([classifier("test_vit"), classifier("test_resnet")]), CLASSES),
    "encoder": (partial(ContrastiveEncoder, "test_resnet", SIZE, 16, mirror=True), (16,)),
    "encoders": (lambda: JoinedEncoders([ContrastiveEncoder("test_vit", SIZE, 16) for _ in range(2)]), (32,)),
}


@pytest.fixture(scope="module", params=NETWORKS)
def subject(request):
    """A network's maker, its output shape, and one of them after three steps, when no weight is still at zero."""
    torch.manual_seed(0)
    make, shape = NETWORKS[request.param]
    network, images = make(), torch.randn(4, 3 if "encoder" in request.param else 1, SIZE, SIZE)
    optimizer = torch.optim.Adam(network.parameters(), 1e-4)
    for _ in range(3):
        optimizer.zero_grad()
        output = network.train()(images)
        (output - torch.randn_like(output)).square().mean().backward()
        optimizer.step()
    return make, shape, network.eval(), images


def test_the_shape_is_right_and_eval_mode_is_deterministic(subject):
    _, shape, network, images = subject
    assert network(images).shape == (4, *shape)
    assert torch.equal(network(images), network(images))


def test_gradients_reach_every_weight(subject):
    gradients = {name: weight.grad for name, weight in subject[2].named_parameters() if weight.requires_grad}
    assert [name for name, gradient in gradients.items() if gradient is None or not gradient.isfinite().all()] == []
    assert [name for name, gradient in gradients.items() if gradient.dim() > 1 and not gradient.any()] == []


def test_saved_weights_give_the_same_output(subject, tmp_path):
    make, _, network, images = subject
    save_state(tmp_path / "model.pt", network.state_dict())
    fresh = make().eval()
    assert not torch.equal(fresh(images), network(images))
    fresh.load_state_dict(load_state(tmp_path / "model.pt"))
    assert torch.equal(fresh(images), network(images))


def test_onnx_gives_the_same_output(subject, tmp_path):
    _, _, network, images = subject
    export_graph(network, images.shape[1:], tmp_path / "model.onnx")
    logits, *attention = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(None, {"image": images[:1].numpy()})
    expected = network(images[:1]).detach().numpy()
    np.testing.assert_allclose(logits, expected, atol=1e-3 * np.abs(expected).max())
    for heat in attention:
        assert heat.ndim == 3
        assert 0 <= heat.min() <= heat.max() <= 1


@pytest.mark.parametrize("mirror", [False, True])
def test_with_mirrors_it_does_not_matter_which_way_round_the_probe_is_held(mirror):
    network, images = mfef(mirror=mirror).eval(), torch.randn(3, 1, SIZE, SIZE)
    assert torch.allclose(network(images.flip(3)).flip(3), network(images), atol=1e-6) == mirror
