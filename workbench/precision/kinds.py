"""Groups of ONNX operators that the rules treat alike."""

# Nodes of the flat graph that are not ONNX nodes.
INPUT = "Input"
OUTPUT = "Output"
INITIALIZER = "Initializer"
PASSED = "Passed"  # one value that enters or leaves the body of an If, Loop or Scan
CARRIED = "Carried"  # one value that a Loop or Scan hands from each iteration to the next


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


PERIODIC = _names("Sin Cos Tan")
CONSTANTS = frozenset({INITIALIZER, "Constant"})
# These can make their result in either type at no cost, so their readers decide.
SOURCES = CONSTANTS | _names("ConstantOfShape Cast")
SHAPE_READERS = _names("Shape Size")

# Operators that only move data. First those that OpenVINO's pass lists, in ONNX's names.
OPENVINO_MOVERS = _names(
    "Reshape Flatten Transpose Squeeze Unsqueeze Expand Tile Concat Split Slice Pad Identity "
    "Gather GatherElements GatherND Scatter ScatterElements ScatterND"
)
MOVERS = (
    OPENVINO_MOVERS
    | {PASSED, CARRIED}
    | _names(
        "Cast Where Trilu Compress ReverseSequence DepthToSpace SpaceToDepth CenterCropPad Dropout "
        "TensorScatter SplitToSequence SequenceAt SequenceConstruct SequenceInsert SequenceErase "
        "ConcatFromSequence Optional OptionalGetElement"
    )
)
ARITHMETIC = _names(
    "Add Sub Sum Mean Mul Div Neg Abs Mod Floor Ceil Round Pow Sqrt Exp Reciprocal Min Max Clip CumSum Resize Upsample"
)
PRODUCTS = _names("MatMul Gemm Einsum")
LAYERS = _names("Conv ConvTranspose DeformConv LSTM GRU RNN Attention")

SUMS_OF_MAGNITUDES = _names("ReduceSumSquare ReduceL1 ReduceL2")
SUMS = SUMS_OF_MAGNITUDES | _names("ReduceMean ReduceSum")
NORMALISATIONS = _names(
    "LayerNormalization RMSNormalization InstanceNormalization GroupNormalization BatchNormalization "
    "LpNormalization MeanVarianceNormalization LRN"
)
# Whatever goes in, the result fits f16.
BOUNDED = _names("Softmax Hardmax Sigmoid HardSigmoid Tanh Softsign Erf Sign Atan Sin Cos Log")
COMPARISONS = _names("Less LessOrEqual Greater GreaterOrEqual Equal")
# These have no weights of their own, so keeping them in f32 adds nothing to the model's size.
LIGHT = MOVERS | ARITHMETIC | SUMS | BOUNDED | _names("Relu LeakyRelu Elu Softplus ReduceMax ReduceMin ReduceProd")
RANDOM = _names("RandomNormal RandomNormalLike RandomUniform RandomUniformLike Bernoulli Multinomial Dropout")

# The schema allows f16, but it would change what these mean: bit patterns and quantization steps.
TYPE_BOUND = _names("BitCast QuantizeLinear DequantizeLinear QLinearMatMul")
# Float inputs that are coordinates, counts or settings rather than data.
SETTINGS = {"Resize": (1,), "OneHot": (0, 1), "Dropout": (1,), "Range": (0, 1, 2)}
