"""The networks of `tf_keras.applications`, with Keras' own weight files.

Only Xception is listed. The others build what was made for them: .h5 files, Model Garden checkpoints and stored models.
"""

from dataclasses import dataclass

from shardline.core.errors import bad_input
from shardline.models.backbones.backbone import UNIT_SCALING, Assignments, Backbone, BuiltBackbone

KERAS_WEIGHTS = "https://storage.googleapis.com/tensorflow/keras-applications"


@dataclass(frozen=True, kw_only=True)
class KerasApplication(Backbone):
    file_suffix = ".h5"
    file_description = "Keras' .h5"

    application: str  # the function of `tf_keras.applications` that builds it
    layers: tuple[str, str, str]  # at strides 8, 16 and 32
    last_layer_for_detection: str | None = None  # a narrower layer at stride 32
    first_layer: str | None = None  # where it starts, if it has input scaling of its own to skip

    def build(self, image_size: tuple[int, int], garden_layout: bool, for_detection: bool) -> BuiltBackbone:
        from shardline.models.runtime import keras

        if garden_layout:
            from official.vision.modeling.backbones import mobilenet

            input_specs = keras.layers.InputSpec(shape=[None, *image_size, 3])
            model = mobilenet.MobileNet(self.application, input_specs=input_specs)
            return BuiltBackbone(model, whole=model)

        application = getattr(keras.applications, self.application)
        whole = application(include_top=False, weights=None, input_shape=(None, None, 3))
        names = list(self.layers)
        if for_detection and self.last_layer_for_detection:
            names[-1] = self.last_layer_for_detection
        start = whole.get_layer(self.first_layer).input if self.first_layer else whole.input
        outputs = {level: whole.get_layer(name).output for level, name in zip(self.strides, names, strict=True)}
        return BuiltBackbone(keras.Model(start, outputs), whole)

    def load(self, built: BuiltBackbone, file: str) -> Assignments:
        try:
            built.whole.load_weights(file)  # all or nothing
        except (ValueError, OSError) as error:
            cause = f"these are not the weights of Keras' {self.application} without its top"
            raise bad_input(file, cause, "Give its `notop` .h5 file, or set model.name to match.") from error
        return [(variable, variable.numpy()) for variable in built.model.weights]


BACKBONES = {
    "mobilenetv2": KerasApplication(
        application="MobileNetV2",
        million_parameters=2.3,
        gigaflops=0.6,
        million_activations=6.7,
        weights=f"{KERAS_WEIGHTS}/mobilenet_v2/mobilenet_v2_weights_tf_dim_ordering_tf_kernels_1.0_224_no_top.h5",
        layers=("block_6_expand_relu", "block_13_expand_relu", "out_relu"),
        scaling=UNIT_SCALING,
        reads_garden_checkpoints=True,
    ),
    "xception": KerasApplication(
        application="Xception",
        million_parameters=20.9,
        gigaflops=9.1,
        million_activations=20,
        weights=f"{KERAS_WEIGHTS}/xception/xception_weights_tf_dim_ordering_tf_kernels_notop.h5",
        layers=("block4_sepconv2_bn", "block13_sepconv2_bn", "block14_sepconv2_act"),
        scaling=UNIT_SCALING,
    ),
    "efficientnet-b0": KerasApplication(
        application="EfficientNetB0",
        million_parameters=4.0,
        gigaflops=0.8,
        million_activations=6.7,
        weights="https://storage.googleapis.com/keras-applications/efficientnetb0_notop.h5",
        layers=("block3b_add", "block5c_add", "top_activation"),
        last_layer_for_detection="block7a_project_bn",
        first_layer="stem_conv_pad",
    ),
    "efficientnet-b1": KerasApplication(
        application="EfficientNetB1",
        million_parameters=6.6,
        gigaflops=1.2,
        million_activations=9.4,
        weights="https://storage.googleapis.com/keras-applications/efficientnetb1_notop.h5",
        layers=("block3c_add", "block5d_add", "top_activation"),
        last_layer_for_detection="block7b_add",
        first_layer="stem_conv_pad",
    ),
}
