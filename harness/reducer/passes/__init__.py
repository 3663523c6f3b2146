"""The passes, in the order in which they run. Those that can remove the most come first."""

from torchtrip.harness.reducer.passes import (
    building,
    calls,
    control,
    descent,
    expressions,
    inlining,
    operators,
    slicing,
    state,
    statements,
    tensors,
    tidying,
)
from torchtrip.harness.reducer.search import Pass

STRUCTURE: list[Pass] = [
    calls.fewer_calls,
    statements.remove_dead_code,
    slicing.fewer_outputs,
    slicing.cut_statements,
    descent.descend_to_own_class,
    control.unwrap_forks,
    control.unwrap_blocks,
    inlining.inline_submodules,
    inlining.inline_functions,
    statements.delete_statements,
    slicing.return_early,
    slicing.empty_unused_functions,
    expressions.reuse_variables,
    expressions.values_to_inputs,
    expressions.bypass_operators,
    expressions.drop_elements,
    state.start_from_later_state,
    statements.split_assignments,
    statements.inline_variables,
]

POLISH: list[Pass] = [
    calls.plain_calls,
    tidying.positional_arguments,
    tidying.drop_parameters,
    building.fold_constants,
    building.unwrap_initializers,
    tidying.drop_annotations,
    tidying.tidy_names,
    tensors.plain_tensors,
    tensors.plainer_dtypes,
    operators.drop_adjustments,
    operators.drop_options,
    operators.plain_operators,
    tensors.fewer_dimensions,
    tensors.smaller_sizes,
    tensors.rounder_elements,
    operators.plain_numbers,
    expressions.exact_values_to_inputs,
]
