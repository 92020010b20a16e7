"""Image operations."""

import tensorflow as tf
from _dtypes import f32
from tensorflow import raw_ops as raw

import xla_golden as xg


@xg.case(tags=["vision"])
def colour():
    """Conversions through hue, whose formula depends on which channel is largest."""

    def run(image, amount):
        return {
            "to_hsv": tf.image.rgb_to_hsv(image),
            "to_rgb": tf.image.hsv_to_rgb(image),
            "hue": raw.AdjustHue(images=image, delta=amount),
            "saturation": raw.AdjustSaturation(images=image, scale=1 + amount),
            "contrast": raw.AdjustContrastv2(images=image, contrast_factor=amount),
        }

    return xg.Program(run, [xg.uniform((1, 4, 5, 3)), f32(0.3)])


@xg.case(tags=["vision"])
def resizing():
    """Up along one axis and down along the other, under each convention for pixel centres."""

    def run(image):
        sized = {"images": image, "size": (7, 3)}
        return {
            "half_pixel": raw.ResizeBilinear(**sized, half_pixel_centers=True),
            "corners": raw.ResizeBilinear(**sized, align_corners=True),
            "nearest": raw.ResizeNearestNeighbor(**sized, half_pixel_centers=True),
            "gradient": raw.ResizeBilinearGrad(
                grads=image, original_image=image[:, :2, :3], align_corners=True
            ),
        }

    return xg.Program(run, [xg.normal((1, 4, 5, 2))])


@xg.case(tags=["vision"])
def filters_and_flips():
    """Edge detection, whitening, and a quarter turn."""

    def run(image):
        return {
            "edges": tf.image.sobel_edges(image),
            "standardized": tf.image.per_image_standardization(image),
            "flipped": tf.image.transpose(tf.image.flip_up_down(image)),
            "variation": tf.image.total_variation(image),
        }

    return xg.Program(run, [xg.normal((1, 4, 5, 2))])


@xg.case(tags=["vision"])
def non_max_suppression():
    """A sort, a matrix of overlaps and a loop that strikes boxes out."""

    def run(corners, sizes, scores):
        boxes = tf.concat([corners, corners + sizes], 1)
        given = {"boxes": boxes, "scores": scores, "iou_threshold": 0.3, "score_threshold": 0.1}
        kept, count = raw.NonMaxSuppressionV4(
            **given, max_output_size=9, pad_to_max_output_size=True
        )
        return {
            "padded": tf.where(tf.range(9) < count, kept, -1),
            "trimmed": raw.NonMaxSuppressionV3(**given, max_output_size=4),
        }

    return xg.Program(run, [xg.uniform((9, 2)), xg.uniform((9, 2), 0.5, 1), xg.uniform(9)])
