// One problem for each path through attention's kernels for matrix units. emulated.cmake and
// forced.cmake name them by their numbers.
#include "families/attention_case.hpp"

namespace {

using Problem = AttentionProblem;

struct Row {
    Problem problem;
    std::vector<Mask> masks = {};
    size_t unscaled_masks = 0;
    dnnl_fpmath_mode_t fpmath = dnnl_fpmath_mode_strict;
};

const Mask causal{Mask::causal}, added{Mask::added}, selected{Mask::selected};
constexpr auto tf32 = dnnl_fpmath_mode_tf32;

const Row heads[] = {
    {{bf16, 2, 1, 380, 650, 64}},
    {{f16, 2, 1, 380, 380, 128}, {causal}},
    {{bf16, 3, 1, 70, 330, 256}, {added}},
    {{bf16, 2, 1, 3, 4100, 128}}, // few queries, so the keys are split
    {{bf16, 2, 1, 250, 330, 64, Problem::query_gradient}},
    {{f16, 2, 1, 330, 250, 128, Problem::key_gradient}},
    // The window starts blocks after the first key, and one sequence ends within it.
    {{bf16, 2, 1, 330, 530, 64, Problem::training},
     {{Mask::causal, {200}}, {Mask::window, {60}}, {Mask::lengths, {530, 300}}}},
    {{bf16, 1, 2, 200, 328, 128}, {added}}, // the mask's rows are whole vectors
    {{f16, 2, 1, 200, 336, 64}, {selected, causal}},
    {{bf16, 1, 2, 270, 270, 128, Problem::backward}, {causal}},
    {{f16, 2, 2, 200, 330, 64, Problem::backward},
     {{Mask::causal, {130}}, {Mask::window, {-10}}, {Mask::lengths, {330, 140}}}},
    {{bf16, 1, 1, 150, 200, 64, Problem::backward}, {added}},
    {{f32, 1, 2, 100, 150, 64}, {{Mask::causal, {50}}}},
    {{f32, 1, 1, 100, 150, 128}},
    {{f32, 1, 2, 100, 150, 128}, {{Mask::causal, {50}}}, 0, tf32},
    {{f32, 1, 2, 70, 100, 64, Problem::backward}, {{Mask::causal, {30}}}},
    {{f32, 1, 1, 70, 100, 128, Problem::backward}, {}, 0, tf32},
};

const Row small_heads[] = {
    {{f16, 1, 1, 140, 140, 64}, {causal}},
    {{bf16, 2, 1, 40, 70, 72}, {added}},
    {{bf16, 1, 1, 40, 40, 248}}, // warps divide the channels
    {{bf16, 1, 2, 70, 100, 32, Problem::backward}, {{Mask::causal, {30}}, {Mask::window, {5}}}},
    {{f16, 1, 1, 16, 2100, 64}}, // few queries, so the keys are split
    {{f16, 1, 1, 40, 70, 128, Problem::key_gradient}},
};

Problem with_cache(Problem problem, Type cache, bool has_row_scales, int64_t page = 0) {
    problem.cache = cache, problem.has_row_scales = has_row_scales, problem.page = page;
    return problem;
}

const Mask lengths{Mask::lengths, {1100, 333}};

// Few queries on a long cache.
const Row decodes[] = {
    {{bf16, 2, 4, 1, 1100, 128}},
    {{f16, 2, 4, 4, 1100, 64, Problem::training}, {{Mask::causal, {1096, 5}}}}, // 16 rows
    {with_cache({bf16, 2, 8, 1, 1100, 128}, s8, true), {lengths}},
    {with_cache({f16, 2, 1, 1, 1100, 64}, e4m3, false), {lengths}},
    {with_cache({bf16, 2, 4, 1, 1104, 128}, bf16, false, 16), {lengths, {Mask::window, {700, 70}}}},
    {with_cache({bf16, 2, 3, 2, 1280, 64}, s8, true, 256), {lengths}},
};

// What forced/blocks.py counts. Every tile's sides divide the length.
const std::vector<Mask> block_masks[] = {
    {},
    {causal},
    {{Mask::window, {-99}, Mask::difference, Mask::selects_hidden}, causal},
    {{Mask::lengths, {130}, Mask::x_on_low, Mask::adds_selected}},
};

void set_case(Case &c, const Row &row) {
    const Problem &p = row.problem;
    c.is_aligned = true;
    c.attributes.fpmath = row.fpmath;
    // On the grid, tf32 would pass for f32. Off it, tf32's bound is wide.
    if (p.type == f32) c.on_grid = row.fpmath == tf32;
    add_attention_tensors(c, p);
    for (const Mask &mask : row.masks)
        if (mask.kind >= Mask::selected)
            add_tensor_mask(c, mask.kind, {p.batch, 1, p.queries, p.keys});
    set_attention(c, {row.masks, true, row.unscaled_masks});
}

// The forward pass scales the causal scores first and the others last. The backward pass does the
// opposite.
void blocks(Case &c) {
    const bool is_backward = c.number >= int(std::size(block_masks));
    const size_t number = c.number % std::size(block_masks);
    const std::vector<Mask> &masks = block_masks[number];
    set_case(c, {{bf16, 1, 1, 768, 768, 16, is_backward ? Problem::backward : Problem::forward},
                 masks,
                 (number == 1) == is_backward ? masks.size() : 0});
}

void decode(Case &c) {
    set_case(c, decodes[c.number]);
    corrupt_unseen(c, {decodes[c.number].masks});
}

const Family families[] = {
    {"attention_tensor_cores", std::size(heads), [](Case &c) { set_case(c, heads[c.number]); },
     "large"},
    {"attention_on_units", std::size(small_heads),
     [](Case &c) { set_case(c, small_heads[c.number]); }, "large"},
    {"attention_few_queries", std::size(decodes), decode, "large"},
    {"attention_blocks", 2 * std::size(block_masks), blocks, "large"},
};

} // namespace
