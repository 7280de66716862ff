// Shapes that reach each way of streaming through memory, which random ones seldom do. They are
// sized for a device with two compute units. The rest of a case is drawn by its usual family.
#include "families/reorder.hpp"

namespace {

void draw_as(Case &c, const std::string &name, const std::vector<Given> &shapes) {
    c.given = shapes[c.number % shapes.size()];
    Family::named(name).draw(c);
}

void softmax(Case &c) {
    draw_as(c, "softmax",
            {{{5, 2053}, dnnl_ab, bf16},    // a head and a tail, in registers
             {{3, 50257}, dnnl_ab, f16},    // the same, with a running sum
             {{2, 40000}, dnnl_ab, f32},    // whole chunks, some of them kept
             {{1, 140001}, dnnl_ab, f32}}); // in parts
}

void layer_backward(Case &c) {
    draw_as(c, "layer_normalization_backward",
            {{{131, 768}, dnnl_ab, bf16}, // teams within a group, many rows each
             {{29, 2000}, dnnl_ab, f32},  // one team to a group
             {{70, 101}, dnnl_ab, f16}}); // single elements
}

const std::vector<Given> groups{{{1, 96, 112, 112}, dnnl_acdb, bf16},  // interleaved, in parts
                                {{1, 160, 47, 47}, dnnl_aBcd16b, f32}, // joined across blocks
                                {{1, 96, 47, 47}, dnnl_abcd, bf16}};   // odd planes
const std::vector<Given> batches{{{5, 32, 29, 29}, dnnl_acdb, bf16},   // parts across rows
                                 {{7, 2, 75, 75}, dnnl_abcd, bf16},    // odd planes, running
                                 {{23, 1, 77, 77}, dnnl_abcd, f32},    // parts of whole planes
                                 {{3, 32, 31, 31}, dnnl_aBcd16b, f16}};
// Strips over lanes, windows that slide along the lanes, strips of single elements, and blocks.
const std::vector<Given> images{{{2, 48, 56, 56}, dnnl_acdb, bf16},
                                {{2, 40, 64, 64}, dnnl_abcd, bf16},
                                {{2, 48, 29, 29}, dnnl_abcd, f32},
                                {{2, 48, 56, 56}, dnnl_aBcd16b, f16}};
// Strips whose last one is short, and a last block that is partly padding.
const std::vector<Given> odd_images{{{2, 32, 37, 37}, dnnl_acdb, bf16},
                                    {{3, 19, 41, 41}, dnnl_abcd, f16},
                                    {{2, 43, 34, 34}, dnnl_aBcd16b, f32}};

void draw_odd(Case &c, const std::string &name) {
    if (c.size == Size::small) throw Skip{"its usual family has the malformed cases"};
    draw_as(c, name, odd_images);
}

// Rows that five work-groups divide. There are enough to pass the cache of a GPU with ten compute
// units, and in the later cases, of a real one.
void in_parts(Case &c) {
    const int64_t times = c.number < 3 ? 1 : 14;
    const std::pair<const char *, Given> cases[] = {
        {"batch_normalization", {{12, 10 * times, 111, 111}, dnnl_abcd, bf16}},
        {"batch_normalization_backward", {{6, 9 * times, 112, 112}, dnnl_abcd, bf16}},
        {"softmax", {{14 * times, 76800}, dnnl_ab, f32}}};
    const auto &[name, given] = cases[c.number % std::size(cases)];
    draw_as(c, name, {given});
}

// Transposes with a short side, to and from channels-last: whole planes, and narrow tiles.
void reorder(Case &c) {
    const Dims dims =
        std::vector<Dims>{{2, 72, 7, 7}, {3, 264, 3, 3}, {2, 16, 18, 18}}[c.number % 3];
    const bool is_back = c.number / 3 % 2;
    const Layout plain, last = Layout::channels_last(4);
    c.input(SRC, dims, c.float_type(), is_back ? last : plain);
    c.output(DST, dims, bf16, is_back ? plain : last);
    set_plain_reorder(c);
}

const Family families[] = {
    {"reorder_streaming", 0, 6, reorder},
    {"softmax_streaming", 0, 4, softmax},
    // On a GPU, two work-groups take each of these rows. One case in four is in place.
    {"softmax_long_rows", 0, 4,
     [](Case &c) { draw_as(c, "softmax", {{{2, 100003}, dnnl_ab, f32}}); }},
    // On a GPU, the largest work-groups take these, a step at a time.
    {"batch_normalization_backward_long_rows", 0, 2,
     [](Case &c) {
         draw_as(c, "batch_normalization_backward", {{{7, 2, 112, 112}, dnnl_abcd, f32}});
     }},
    {"layer_normalization_backward_streaming", 0, 3, layer_backward},
    {"group_normalization_streaming", 0, 3,
     [](Case &c) { draw_as(c, "group_normalization", groups); }},
    {"batch_normalization_streaming", 0, 4,
     [](Case &c) { draw_as(c, "batch_normalization", batches); }},
    {"batch_normalization_backward_streaming", 0, 2,
     [](Case &c) { draw_as(c, "batch_normalization_backward", batches); }},
    {"rows_in_parts", 6, in_parts, "large"},
    {"pooling_streaming", 0, 4, [](Case &c) { draw_as(c, "pooling", images); }},
    {"windows_pooling", 0, 1, [](Case &c) { draw_odd(c, "pooling"); }},
    {"windows_pooling_backward", 0, 3, [](Case &c) { draw_odd(c, "pooling_backward"); }},
    {"windows_resampling_backward", 0, 1, [](Case &c) { draw_odd(c, "resampling_backward"); }},
    {"resampling_streaming", 0, 4, [](Case &c) { draw_as(c, "resampling", images); }},
};

} // namespace
