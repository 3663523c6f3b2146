"""The features that write no statement of their own, but change how the others do."""

from torchtrip.generators.base.feature import trait

trait("ordinary", 0.55, "Only float32 and int64, with everyday values, shapes and names.")

trait("integers", 0.3, "int64 tensors.")
trait("bools", 0.18, "bool tensors.")
trait("double", 0.12, "float64 tensors.", never="float32")
trait("half", 0.13, "float16 tensors.", never="float32")
trait("bfloat16", 0.12, "bfloat16 tensors.", never="float32")
trait("small-integers", 0.15, "int32, int16, int8 and uint8 tensors.", never="float32")
trait("complex", 0.06, "complex64 tensors.", never="float32")

trait("zero-dim", 0.3, "Tensors with no dimensions.")
trait("empty", 0.08, "Tensors with no elements.", never="float32")
trait(
    "coinciding-sizes",
    0.25,
    "Most dimensions have one size, so a wrong axis raises no error.",
    boost="freeze",
)
trait("special-values", 0.2, "Infinities, NaN, signed zeros and integers at the limits of their types.")
trait(
    "large-values", 0.06, "Finite inputs in the tens and hundreds, as real activations can be.", never="jit"
)
trait(
    "strided",
    0.15,
    "Inputs and weights that are transposed, sliced, offset or expanded.",
    never="lazy portable",
)
trait("channels-last", 0.15, "Images in channels-last layout.", never="lazy float32")
trait(
    "gradients",
    0.28,
    "Inputs that require grad, so that gradients are compared.",
    never="portable mobile lite",
)
trait("input-writes", 0.5, "In-place operators may change the inputs.", never="portable")

trait("training", 0.12, "The model runs in training mode.", never="freeze portable convert")
trait("no-grad", 0.15, "The model runs under no_grad.")
trait("compiler-settings", 0.15, "Settings of Dynamo, AOTAutograd or Inductor.", only="compile settings")
trait("later-calls", 0.4, "More calls, with new values.")
trait("new-sizes", 0.2, "A later call with another batch size.", never="static portable lazy")
trait("dynamic-dims", 0.2, "The batch dimension is marked dynamic for export.", only="export")

trait("keywords", 0.12, "Arguments given by keyword, in shuffled order.", never="convert", boost="trace")
trait("keyword-only", 0.06, "Keyword-only parameters.", never="script")
trait("var-args", 0.04, "An unused *args.", never="script", boost="trace")
trait("var-kwargs", 0.06, "An unused **kwargs.", never="script", boost="trace")

trait("method-calls", 0.6, "Operators spelt as methods.")
trait("symbols", 0.75, "Operators spelt as symbols.")
trait("augmented-assignment", 0.7, "In-place operators spelt as +=, *= and so on.")
trait("huge-scalars", 0.16, "Python numbers beyond the range or precision of the usual types.", boost="save")
trait("bool-scalars", 0.1, "True and False as operands.")
trait("complex-scalars", 0.04, "Python complex numbers as operands.", never="portable")

trait("odd-names", 0.06, "Non-ASCII and reserved-looking names, some from hypothesmith.", boost="save")
trait("odd-literals", 0.07, "Numbers and strings from hypothesmith.", boost="save")
trait("formatting", 0.05, "Comments from hypothesmith, and continued lines.", only="script dynamo")
trait("structured-outputs", 0.2, "Results returned in lists, dicts, named tuples and nested tuples.")
