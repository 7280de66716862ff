// Uses every overload that passes anything on. One file, since the headers are most of its cost.
#include "show.hpp"

namespace {

using type = memory::data_type;
using tag = memory::format_tag;
using desc = memory::desc;

const auto training = prop_kind::forward_training;
const auto backward = prop_kind::backward;
engine gpu;
primitive_attr attr;

/// Row-major. A type of its own tells a gradient from its tensor.
desc plain(const memory::dims &dims, type of = type::f32) { return desc(dims, of, memory::dims()); }

/// Prints a descriptor, as copied from its C handle, which must be refused for another primitive.
template <class Pd> Pd described(const char *text, const Pd &pd) {
    line(text);
    show_pd(Pd(pd.get()));
    if (pd.get_kind() != primitive::kind::matmul) THROWS(matmul::primitive_desc other(pd.get()))
    return pd;
}
#define PD(of, ...) described(#of, typename of::primitive_desc(gpu, __VA_ARGS__, attr))

void descriptors() {
    const desc blocked({2, 17, 3, 4}, type::bf16, tag::nChw16c);
    desc gaps({2, 3}, type::s8, {8, 2});
    SHOW(desc(), blocked, gaps, desc(gaps.get_blob()) == gaps, gaps != blocked);
    SHOW(gaps.submemory_desc({1, 2}, {1, 1}), gaps.permute_axes({1, 0}),
         plain({6}).reshape({2, 3}));
    SHOW(desc::csr({4, 5}, type::f32, 7, type::s32, type::s32),
         desc::coo({4, 5}, type::f16, 7, type::s32));
    SHOW(desc::packed({4, 5}, type::s8, 7), desc::host_scalar(type::f32));
    SHOW(desc({2}, type::f32, tag::ab, true), gaps.reshape({7}, true),
         gaps.get_data_type() == dnnl_s8);
    THROWS(desc({2}, type::f32, tag::ab))
    THROWS(desc(memory::dims(13, 1), type::f32, tag::any, true))
    THROWS(desc({2, 3}, type::f32, memory::dims{1}))
    THROWS(gaps.submemory_desc({1}, {0, 0}))
    THROWS(gaps.permute_axes({0}))
    THROWS(gaps.reshape({}))
    THROWS(memory().get_desc())

    const memory scalar(desc::host_scalar(type::f32), 2.5f);
    SHOW(scalar.get_host_scalar_value<float>());
    scalar.set_host_scalar_value(3.5f);
    SHOW(scalar.get_host_scalar_value<float>(), scalar.get_desc());
    THROWS(scalar.get_host_scalar_value<double>())
    THROWS(scalar.set_host_scalar_value('a'))
    THROWS(memory(desc::host_scalar(type::s8), 1.f))
}

void attributes() {
    post_ops ops;
    ops.append_sum(2.f, 3, type::s8);
    ops.append_eltwise(algorithm::eltwise_clip, 4.f, 5.f);
    ops.append_dw(type::s8, type::s32, type::u8, 3, 2, 1);
    ops.append_binary(algorithm::binary_mul, plain({6}));
    ops.append_binary(algorithm::binary_select, plain({7}), plain({7}, type::s8));
    ops.append_prelu(2);
    primitive_attr all;
    all.set_post_ops(ops);
    ops = all.get_post_ops();

    float x, y;
    int n;
    bool p, q;
    type a, b, c;
    memory::dim i, j, k;
    algorithm alg;
    desc first, second;
    std::vector<float> scales;
    fpmath_mode mode;
    ops.get_params_sum(0, x, n, a), SHOW(x, n, a, ops.len(), ops.kind(1));
    ops.get_params_eltwise(1, alg, x, y), SHOW(alg, x, y);
    ops.get_params_sum(0, x), SHOW(x);
    ops.get_params_dw(2, a, b, c, i, j, k), SHOW(a, b, c, i, j, k);
    ops.get_params_binary(3, alg, first), SHOW(alg, first);
    ops.get_params_binary(4, alg, first, second), SHOW(alg, first, second);
    ops.get_params_prelu(5, n), SHOW(n);
    THROWS(ops.get_params_prelu(0, n))
    THROWS(ops.kind(6))

    all.set_dropout(plain({8}, type::u8), type::s64, true, false);
    all.get_dropout(first, a, p, q), SHOW(first, a, p, q);
    all.set_dropout(plain({9}, type::u8)), all.get_dropout(first), SHOW(first);
    all.set_fpmath_mode(fpmath_mode::bf16, true), all.get_fpmath_mode(mode, p),
        SHOW(mode, p, all.get_fpmath_mode());
    all.set_accumulation_mode(accumulation_mode::f16), SHOW(all.get_accumulation_mode());
    all.set_deterministic(true), SHOW(all.get_deterministic());
    all.set_rounding_mode(DNNL_ARG_DST, rounding_mode::stochastic),
        SHOW(all.get_rounding_mode(DNNL_ARG_DST));
    all.set_rnn_data_qparams(1.f, 2.f), all.get_rnn_data_qparams(x, y), SHOW(x, y);
    all.set_rnn_weights_qparams(8, {3.f, 4.f}), all.get_rnn_weights_qparams(n, scales),
        SHOW(n, scales);
    all.set_rnn_weights_projection_qparams(0, {5.f});
    all.get_rnn_weights_projection_qparams(n, scales), SHOW(n, scales);

    // These have no getters, but the cache blob's id covers them.
    primitive_attr quantized;
    quantized.set_scales(DNNL_ARG_WEIGHTS, 3, {32, 1}, type::f16);
    quantized.set_zero_points(DNNL_ARG_WEIGHTS, 3, {32, 1}, type::s8);
    quantized.set_precomputed_reductions(DNNL_ARG_SRC, 3, {1, 32});
    for (bool on_host : {false, true}) {
        on_host ? quantized.set_host_scale(DNNL_ARG_SRC)
                : quantized.set_scales_mask(DNNL_ARG_SRC, 0);
        on_host ? quantized.set_host_zero_point(DNNL_ARG_DST)
                : quantized.set_zero_points_mask(DNNL_ARG_DST, 0);
        described("quantized",
                  matmul::primitive_desc(gpu, plain({2, 64}, type::s8), plain({64, 3}, type::s8),
                                         plain({2, 3}, type::s8), quantized));
    }
}

template <class Forward, class Data, class Weights>
void convolution(algorithm alg, const memory::dims &from, const memory::dims &to) {
    const desc src = plain(from), dst = plain(to), bias = plain({to[1]}),
               weights = plain({to[1], from[1], 1, 1});
    const memory::dims strides{2, 3}, dilates{1, 2}, left{0, 1}, right{2, 2};
    const auto hint =
        PD(Forward, training, alg, src, weights, bias, dst, strides, dilates, left, right);
    PD(Forward, training, alg, src, weights, dst, strides, dilates, left, right);
    PD(Forward, training, alg, src, weights, bias, dst, strides, left, right);
    PD(Forward, training, alg, src, weights, dst, strides, left, right);
    PD(Data, alg, src, weights, dst, strides, dilates, left, right, hint);
    PD(Data, alg, src, weights, dst, strides, left, right, hint);
    const auto last =
        PD(Weights, alg, src, weights, bias, dst, strides, dilates, left, right, hint);
    PD(Weights, alg, src, weights, dst, strides, dilates, left, right, hint);
    PD(Weights, alg, src, weights, bias, dst, strides, left, right, hint);
    PD(Weights, alg, src, weights, dst, strides, left, right, hint);
    SHOW(hint.bias_desc(), last.diff_bias_desc());
    THROWS(PD(Forward, training, alg, src, weights, dst, {2}, left, right))
    THROWS(typename Data::primitive_desc other(hint.get()))
}

void contractions() {
    convolution<convolution_forward, convolution_backward_data, convolution_backward_weights>(
        algorithm::convolution_direct, {1, 2, 5, 7}, {1, 3, 4, 4});
    convolution<deconvolution_forward, deconvolution_backward_data, deconvolution_backward_weights>(
        algorithm::deconvolution_direct, {1, 3, 4, 4}, {1, 2, 5, 7});

    const desc src = plain({2, 3}), weights = plain({4, 3}), bias = plain({4}), dst = plain({2, 4});
    const auto hint = PD(inner_product_forward, training, src, weights, dst);
    SHOW(PD(inner_product_forward, training, src, weights, bias, dst).bias_desc());
    PD(inner_product_backward_data, src, weights, dst, hint);
    PD(inner_product_backward_weights, src, weights, dst, hint);
    SHOW(PD(inner_product_backward_weights, src, weights, bias, dst, hint).diff_bias_desc());

    SHOW(PD(matmul, src, plain({3, 4}), plain({1, 4}), dst).bias_desc());
    auto product = PD(matmul, src, plain({3, 4}), dst);
    while (product.next_impl()) line(product.impl_info_str());
    SHOW(bool(matmul::primitive_desc(gpu, src, weights, dst, attr, true)),
         bool(matmul::primitive_desc(nullptr)));
    THROWS(PD(matmul, src, weights, dst))
    THROWS(product.query_md(query::strides))
}

void normalizations() {
    const desc src = plain({2, 4, 6}), dst = plain({2, 4, 6}, type::f16),
               diff = plain({2, 4, 6}, type::bf16), stats({2, 4}, type::f32, tag::ba);
    for (auto flags : {normalization_flags::use_scale,
                       normalization_flags::use_global_stats | normalization_flags::use_shift}) {
        const auto batch = PD(batch_normalization_forward, training, src, dst, .5f, flags);
        SHOW(batch.mean_desc(), batch.variance_desc(), batch.get_flags());
        SHOW(PD(batch_normalization_backward, backward, diff, dst, src, .5f, flags, batch)
                 .mean_desc());
        const auto group = PD(group_normalization_forward, training, src, dst, 2, .5f, flags);
        SHOW(PD(group_normalization_backward, prop_kind::backward_data, diff, dst, src, 2, .5f,
                flags, group)
                 .variance_desc());

        const auto layer = PD(layer_normalization_forward, training, src, dst, .5f, flags);
        SHOW(PD(layer_normalization_forward, training, src, dst, stats, .5f, flags).mean_desc());
        PD(layer_normalization_forward, training, src, dst, type::f16, .5f, flags);
        PD(layer_normalization_forward, training, src, dst, stats, type::f16, .5f, flags);
        PD(layer_normalization_backward, backward, diff, dst, src, .5f, flags, layer);
        PD(layer_normalization_backward, backward, diff, dst, src, stats, .5f, flags, layer);
        PD(layer_normalization_backward, backward, diff, dst, src, type::bf16, type::f16, .5f,
           flags, layer);
        PD(layer_normalization_backward, backward, diff, dst, src, stats, type::bf16, type::f16,
           .5f, flags, layer);
    }
}

void others() {
    const memory::dims dims{2, 4, 6};
    const desc src = plain(dims), dst = plain(dims, type::f16), diff = plain(dims, type::bf16);
    const desc row = plain({1, 1, 6}), half = plain({2, 4, 3});

    const auto linear = algorithm::eltwise_linear;
    const auto eltwise = PD(eltwise_forward, training, linear, src, dst);
    PD(eltwise_forward, training, linear, src, dst, 2.f);
    PD(eltwise_forward, training, linear, src, dst, 2.f, 3.f);
    PD(eltwise_backward, linear, diff, dst, src, eltwise);
    PD(eltwise_backward, linear, diff, dst, src, 2.f, eltwise);
    PD(eltwise_backward, linear, diff, dst, src, 2.f, 3.f, eltwise);
    PD(binary, algorithm::binary_sub, src, row, dst);
    const auto select = PD(binary, algorithm::binary_select, src, row, plain(dims, type::s8), dst);
    SHOW(select.src0_desc(), select.src1_desc(), select.src2_desc());
    PD(prelu_backward, src, row, diff, plain({1, 1, 6}, type::f16), dst,
       PD(prelu_forward, training, src, row, dst));

    PD(reduction, algorithm::reduction_norm_lp_sum, src, row, 3.f, .5f);
    const auto log = algorithm::softmax_log;
    PD(softmax_backward, log, diff, src, dst, 1, PD(softmax_forward, training, log, src, dst, 1));
    const auto across = algorithm::lrn_across_channels;
    PD(lrn_backward, across, diff, dst, src, 3, 4.f, 5.f, 6.f,
       PD(lrn_forward, training, across, src, dst, 3, 4.f, 5.f, 6.f));
    const auto max = algorithm::pooling_max;
    const desc pooled = plain({2, 4, 1});
    const auto pooling = PD(pooling_forward, training, max, src, pooled, {5}, {4}, {1}, {2}, {3});
    PD(pooling_backward, max, diff, pooled, {5}, {4}, {1}, {2}, {3}, pooling);
    const auto nearest = algorithm::resampling_nearest;
    const std::vector<float> factors{.5f};
    const auto resampling = PD(resampling_forward, training, nearest, src, half);
    PD(resampling_forward, training, nearest, factors, src);
    PD(resampling_forward, training, nearest, factors, src, half);
    PD(resampling_backward, nearest, diff, half, resampling);
    PD(resampling_backward, nearest, factors, diff, half, resampling);

    PD(shuffle_backward, diff, diff, 2, 3, PD(shuffle_forward, training, src, src, 2, 3));
    PD(concat, 2, {src, half});
    PD(concat, plain({2, 4, 9}, type::f16), 2, {src, half});
    PD(sum, {2.f, 3.f}, {src, diff});
    PD(sum, dst, {2.f, 3.f}, {src, diff});
    THROWS(PD(sum, {2.f}, {src, diff}))
    const auto across_engines = PD(reorder, src, engine(engine::kind::cpu, 0), dst);
    SHOW(across_engines.get_src_engine().get_kind(), across_engines.get_dst_engine().get_kind());
}

/// The tensors of an RNN. Those that could be taken for each other differ in type.
struct Rnn {
    desc src, state, cell, attention, layer, iter, peephole, projection, bias, dst, last, last_cell;
    Rnn(memory::dim gates, memory::dim biases, type of)
        : src(plain({3, 2, 4}, of)), state(plain({1, 1, 2, 5}, of)), cell(plain({1, 1, 2, 5})),
          attention(plain({3, 2, 1}, of)), layer(plain({1, 1, 4, gates, 5}, of)),
          iter(plain({1, 1, 5, gates, 5}, of)), peephole(plain({1, 1, 3, 5})),
          projection(plain({1, 1, 5, 5}, of)), bias(plain({1, 1, biases, 5})),
          dst(plain({3, 2, 5}, of)), last(plain({1, 1, 2, 5}, type::f16)),
          last_cell(plain({1, 1, 2, 5}, type::bf16)) {}
};
#define GRU(t) t.src, t.state, t.layer, t.iter, t.bias, t.dst, t.last
#define AUGRU(t) t.src, t.state, t.attention, t.layer, t.iter, t.bias, t.dst, t.last
#define LSTM(t, ...)                                                                               \
    t.src, t.state, t.cell, t.layer, t.iter, __VA_ARGS__, t.dst, t.last, t.last_cell
const auto way = rnn_direction::unidirectional_right2left;

template <class Gru, class GruBackward, class Augru, class AugruBackward>
void gru(memory::dim biases) {
    const Rnn t(3, biases, type::bf16), d(3, biases, type::f32);
    const auto simple = PD(Gru, training, way, GRU(t));
    PD(GruBackward, backward, way, GRU(t), GRU(d), simple);
    const auto both =
        PD(AugruBackward, backward, way, AUGRU(t), AUGRU(d), PD(Augru, training, way, AUGRU(t)));
    SHOW(both.attention_desc(), both.diff_attention_desc());
    THROWS(typename Augru::primitive_desc other(simple.get()))
}

void rnns() {
    gru<gru_forward, gru_backward, augru_forward, augru_backward>(3);
    gru<lbr_gru_forward, lbr_gru_backward, lbr_augru_forward, lbr_augru_backward>(4);

    const Rnn v(1, 1, type::bf16), dv(1, 1, type::f32), t(4, 4, type::bf16), d(4, 4, type::f32);
    const auto relu = algorithm::eltwise_relu;
    PD(vanilla_rnn_backward, backward, relu, way, GRU(v), GRU(dv),
       PD(vanilla_rnn_forward, training, relu, way, GRU(v)));
    PD(vanilla_rnn_backward, backward, relu, way, GRU(v), GRU(dv), .5f,
       PD(vanilla_rnn_forward, training, relu, way, GRU(v), .5f));

    PD(lstm_backward, backward, way, LSTM(t, t.bias), LSTM(d, d.bias),
       PD(lstm_forward, training, way, LSTM(t, t.bias)));
    PD(lstm_backward, backward, way, LSTM(t, t.peephole, t.bias), LSTM(d, d.peephole, d.bias),
       PD(lstm_forward, training, way, LSTM(t, t.peephole, t.bias)));
    const auto hint = PD(lstm_forward, training, way, LSTM(t, t.peephole, t.projection, t.bias));
    const auto pd = PD(lstm_backward, backward, way, LSTM(t, t.peephole, t.projection, t.bias),
                       LSTM(d, d.peephole, d.projection, d.bias), hint);
#define BOTH(name) SHOW(pd.name##_desc(), pd.diff_##name##_desc())
    BOTH(src_layer), BOTH(src_iter), BOTH(src_iter_c), BOTH(dst_layer), BOTH(dst_iter),
        BOTH(dst_iter_c);
    BOTH(weights_layer), BOTH(weights_iter), BOTH(weights_peephole), BOTH(weights_projection),
        BOTH(bias);
}

void executions() {
    using namespace ocl_interop;
    std::vector<float> host{1, 2, 3, 4, 5, 6};
    memory from(plain({2, 3}), engine(engine::kind::cpu, 0), host.data());
    memory to(desc({2, 3}, type::f32, tag::ba), gpu);
    stream queue(gpu, stream::flags::in_order | stream::flags::profiling);
    const reorder::primitive_desc pd(from, to);
    const reorder copy(pd, reorder(from, to).get_cache_blob());
    reset_profiling(queue);
    copy.execute(queue, from, to);
    SHOW(copy.get_kind(), get_profiling_data(queue.wait(), profiling_data_kind::time).size());
    host[0] = 7;
    std::unordered_map<int, memory> args{{DNNL_ARG_FROM, from}, {DNNL_ARG_TO, to}};
    SHOW(!execute(copy, queue, args));
    args[DNNL_ARG_BIAS] = memory();
    THROWS(execute(copy, queue, args))
    copy.execute(queue, args);
    queue.wait();
    const memory alias = make_memory(to.get_desc(), gpu, get_mem_object(to));
    float *mapped = alias.map_data<float>();
    SHOW(std::vector<float>(mapped, mapped + 6), get_memory_kind(alias), queue.get_engine() == gpu);
    alias.unmap_data(mapped);
    THROWS(copy.execute(queue, {}))

    SHOW(get_memory_kind(make_memory(plain({4}), gpu, memory_kind::usm)));
    SHOW(get_memory_kind(make_memory(to.get_desc(), gpu, std::vector<cl_mem>{get_mem_object(to)})));
    SHOW(!make_memory(plain({4}), gpu, memory_kind::usm, DNNL_MEMORY_NONE).get_data_handle());
    const engine twin = make_engine(get_device(gpu), get_context(gpu), get_engine_cache_blob(gpu));
    SHOW(get_engine_cache_blob_id(get_device(twin)), twin == gpu);
    SHOW(get_command_queue(make_stream(gpu, get_command_queue(queue))) == get_command_queue(queue));
    SHOW(version()->minor, get_default_fpmath_mode(), get_primitive_cache_capacity(),
         set_verbose(-1));
}

memory floats_at(void *usm, memory::dim count) {
    return ocl_interop::make_memory(plain({count}), gpu, ocl_interop::memory_kind::usm, usm);
}

void graphs() {
    using namespace dnnl::graph;
    using edge = logical_tensor;
    const auto f32 = edge::data_type::f32;
    const auto strided = edge::layout_type::strided;
    const edge src(0, f32, edge::dims{2, 3}, edge::dims{1, 2}), dst(1, f32, strided);
    SHOW(src, edge(2, f32, edge::dims(), strided, edge::property_type::constant),
         src.is_equal(dst));
    SHOW(edge(3, f32, 2, strided).get_dims(),
         edge(4, f32, edge::dims{2}, size_t(9)).get_layout_id());
    THROWS(dst.get_dims())
    THROWS(src.get_layout_id())
    THROWS(edge(5, f32, 2, edge::layout_type::any).get_strides())

    const edge sums(2, f32, strided), shares(3, f32, strided);
    op leaky(0, op::kind::LeakyReLU, {src}, {dst}), total(1, op::kind::ReduceSum, {dst}, {sums}),
        softmax(2, op::kind::SoftMax, {sums}, {shares});
    leaky.set_attr(op::attr::alpha, .5f);
    total.set_attr<std::vector<int64_t>>(op::attr::axes, {1}).set_attr(op::attr::keep_dims, true);
    softmax.set_attr<int64_t>(op::attr::axis, 0)
        .set_attr<std::string>(op::attr::mode, "inf_as_zero");
    dnnl::graph::graph network(engine::kind::gpu);
    for (const op &node : {leaky, total, softmax}) SHOW(network.add_op(node));
    SHOW(network.add_op(op(3, op::kind::Add), false), network.is_finalized());
    THROWS(network.add_op(op(3, op::kind::Add)))
    THROWS(network.get_partitions())
    network.finalize();

    stream queue(gpu);
    tensor value(src, gpu);
    const memory first = floats_at(value.get_data_handle(), 6);
    float *mapped = first.map_data<float>();
    for (int i = 0; i < 6; i++) mapped[i] = float(i - 3);
    first.unmap_data(mapped);
    std::vector<tensor> kept;
    for (const partition &part : network.get_partitions(partition::policy::debug)) {
        SHOW(part.get_ops(), part.is_supported(), part.get_engine_kind(),
             part.get_input_ports().size());
        const std::vector<edge> outputs = part.get_output_ports();
        compiled_partition compiled = part.compile({value.get_logical_tensor()}, outputs, gpu);
        std::vector<tensor> results{
            tensor(compiled.query_logical_tensor(outputs[0].get_id()), gpu)};
        SHOW(results[0].get_logical_tensor(), compiled.get_inplace_ports().size());
        compiled.execute(queue, {value}, results);
        SHOW(!dnnl::graph::ocl_interop::execute(compiled, queue, {value}, results));
        kept.push_back(value);
        value = results[0];
    }
    queue.wait();
    const memory last = floats_at(value.get_data_handle(), 2);
    mapped = last.map_data<float>();
    SHOW(mapped[0], mapped[1]);
    last.unmap_data(mapped);
}

} // namespace

int main() {
    gpu = engine(engine::kind::gpu, 0);
    attr.set_scratchpad_mode(scratchpad_mode::user);
    std::cout << std::unitbuf;
    for (auto part :
         {descriptors, attributes, contractions, normalizations, others, rnns, executions, graphs})
        part();
}
