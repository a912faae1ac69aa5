"""Our trees in other people's runtimes."""

from pathlib import Path

import numpy as np
import onnxruntime
from onnx import TensorProto, helper

from spamicity.model import Model
from spamicity.model.forest import LEAF, Forest


def onnx_model(forest: Forest, width: int) -> bytes:
    """Takes "features", (hosts, width), and gives the trees' totals."""
    nodes = np.arange(len(forest.feature))
    trees = forest.roots.searchsorted(nodes, side="right") - 1
    first, is_leaf = forest.roots[trees], forest.feature == LEAF
    ensemble = helper.make_node(
        "TreeEnsembleRegressor",
        ["features"],
        ["totals"],
        domain="ai.onnx.ml",
        n_targets=1,
        nodes_treeids=trees.tolist(),
        nodes_nodeids=(nodes - first).tolist(),
        nodes_featureids=np.maximum(forest.feature, 0).tolist(),
        nodes_modes=np.where(is_leaf, "LEAF", "BRANCH_LEQ").tolist(),
        nodes_values=forest.threshold.tolist(),
        nodes_truenodeids=np.where(is_leaf, 0, forest.left - first).tolist(),
        nodes_falsenodeids=np.where(is_leaf, 0, forest.right - first).tolist(),
        target_treeids=trees[is_leaf].tolist(),
        target_nodeids=(nodes - first)[is_leaf].tolist(),
        target_ids=[0] * int(is_leaf.sum()),
        target_weights=forest.value[is_leaf].tolist(),
        # Missing values are left out: handling them would slow the peer, and the rows have none.
    )
    graph = helper.make_graph(
        [ensemble],
        "forest",
        [helper.make_tensor_value_info("features", TensorProto.FLOAT, [None, width])],
        [helper.make_tensor_value_info("totals", TensorProto.FLOAT, [None, 1])],
    )
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("ai.onnx.ml", 3)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=9).SerializeToString()


def onnx_session(model: Model, only_used: bool = False) -> onnxruntime.InferenceSession:
    """On one thread. It takes all the manifest's columns, or only `model.used_features`."""
    names = model.used_features if only_used else model.manifest.features
    forest = model.forest.narrowed(model.used_columns) if only_used else model.forest
    graph = onnx_model(forest, len(names))
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    return onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])


def tl2cgen_scorer(model: Model, sample: np.ndarray, folder: Path):
    """Compiled as its guide advises, with branches annotated from real rows."""
    import tl2cgen

    trees = _treelite_model(model.forest, len(model.manifest.features))
    annotation, library = folder / "annotation.json", folder / "forest.so"
    tl2cgen.annotate_branch(trees, tl2cgen.DMatrix(sample), annotation, nthread=1)
    params = {"annotate_in": str(annotation), "parallel_comp": 2}
    tl2cgen.export_lib(trees, "gcc", library, params, options=["-march=native"])
    predictor = tl2cgen.Predictor(library, nthread=1)
    return lambda features: predictor.predict(tl2cgen.DMatrix(features), pred_margin=True)


def _treelite_model(forest: Forest, width: int):
    from treelite.model_builder import Metadata, ModelBuilder, PostProcessorFunc, TreeAnnotation

    trees = len(forest.roots)
    builder = ModelBuilder(
        threshold_type="float32",
        leaf_output_type="float32",
        metadata=Metadata(width, "kRegressor", False, 1, [1], (1, 1)),
        tree_annotation=TreeAnnotation(trees, [0] * trees, [0] * trees),
        postprocessor=PostProcessorFunc("identity"),
        base_scores=[0.0],
    )
    for start, end in zip(forest.roots, [*forest.roots[1:], len(forest.feature)], strict=True):
        builder.start_tree()
        for node in range(start, end):
            builder.start_node(node)
            if forest.feature[node] == LEAF:
                builder.leaf(float(forest.value[node]))
            else:
                builder.numerical_test(
                    int(forest.feature[node]),
                    float(forest.threshold[node]),
                    default_left=bool(forest.missing_left[node]),
                    opname="<=",
                    left_child_key=int(forest.left[node]),
                    right_child_key=int(forest.right[node]),
                )
            builder.end_node()
        builder.end_tree()
    return builder.commit()
