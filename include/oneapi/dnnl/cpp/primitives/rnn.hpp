// The recurrent primitives. The zero descriptor stands for an absent bias or state.

#ifndef ONEAPI_DNNL_CPP_PRIMITIVES_RNN_HPP
#define ONEAPI_DNNL_CPP_PRIMITIVES_RNN_HPP

#include "oneapi/dnnl/cpp/primitive_desc.hpp"

namespace dnnl {

struct rnn_primitive_desc_base : primitive_desc {
    using primitive_desc::primitive_desc;
    rnn_primitive_desc_base() = default;
    /// Copies `pd`, which must be null or of this pass and cell.
    rnn_primitive_desc_base(dnnl_primitive_desc_t pd, prop_kind pass, algorithm cell)
        : rnn_primitive_desc_base(pd, pass, pass, cell) {}

    memory::desc src_layer_desc() const { return arg_desc(DNNL_ARG_SRC_LAYER); }
    memory::desc src_iter_desc() const { return arg_desc(DNNL_ARG_SRC_ITER); }
    memory::desc src_iter_c_desc() const { return arg_desc(DNNL_ARG_SRC_ITER_C); }
    memory::desc augru_attention_desc() const { return arg_desc(DNNL_ARG_AUGRU_ATTENTION); }
    memory::desc weights_layer_desc() const { return arg_desc(DNNL_ARG_WEIGHTS_LAYER); }
    memory::desc weights_iter_desc() const { return arg_desc(DNNL_ARG_WEIGHTS_ITER); }
    memory::desc weights_peephole_desc() const { return arg_desc(DNNL_ARG_WEIGHTS_PEEPHOLE); }
    memory::desc weights_projection_desc() const { return arg_desc(DNNL_ARG_WEIGHTS_PROJECTION); }
    memory::desc bias_desc() const { return arg_desc(DNNL_ARG_BIAS); }
    memory::desc dst_layer_desc() const { return arg_desc(DNNL_ARG_DST_LAYER); }
    memory::desc dst_iter_desc() const { return arg_desc(DNNL_ARG_DST_ITER); }
    memory::desc dst_iter_c_desc() const { return arg_desc(DNNL_ARG_DST_ITER_C); }
    memory::desc diff_src_layer_desc() const { return arg_desc(DNNL_ARG_DIFF_SRC_LAYER); }
    memory::desc diff_src_iter_desc() const { return arg_desc(DNNL_ARG_DIFF_SRC_ITER); }
    memory::desc diff_src_iter_c_desc() const { return arg_desc(DNNL_ARG_DIFF_SRC_ITER_C); }
    memory::desc diff_augru_attention_desc() const {
        return arg_desc(DNNL_ARG_DIFF_AUGRU_ATTENTION);
    }
    memory::desc diff_weights_layer_desc() const { return arg_desc(DNNL_ARG_DIFF_WEIGHTS_LAYER); }
    memory::desc diff_weights_iter_desc() const { return arg_desc(DNNL_ARG_DIFF_WEIGHTS_ITER); }
    memory::desc diff_weights_peephole_desc() const {
        return arg_desc(DNNL_ARG_DIFF_WEIGHTS_PEEPHOLE);
    }
    memory::desc diff_weights_projection_desc() const {
        return arg_desc(DNNL_ARG_DIFF_WEIGHTS_PROJECTION);
    }
    memory::desc diff_bias_desc() const { return arg_desc(DNNL_ARG_DIFF_BIAS); }
    memory::desc diff_dst_layer_desc() const { return arg_desc(DNNL_ARG_DIFF_DST_LAYER); }
    memory::desc diff_dst_iter_desc() const { return arg_desc(DNNL_ARG_DIFF_DST_ITER); }
    memory::desc diff_dst_iter_c_desc() const { return arg_desc(DNNL_ARG_DIFF_DST_ITER_C); }

protected:
    using rnn_base = rnn_primitive_desc_base;

    rnn_primitive_desc_base(dnnl_primitive_desc_t pd, prop_kind pass, prop_kind other_pass,
                            algorithm cell)
        : primitive_desc(pd, primitive::kind::rnn, pass, other_pass) {
        glue::require(!pd || get_cell_kind() == cell, "the descriptor is of another kind of cell");
    }

private:
    memory::desc arg_desc(int arg) const { return query_md(query::exec_arg_md, arg); }
};

namespace glue {

template <algorithm Cell> struct forward_cell : rnn_primitive_desc_base {
    forward_cell() = default;
    forward_cell(dnnl_primitive_desc_t pd)
        : rnn_base(pd, prop_kind::forward_training, prop_kind::forward_inference, Cell) {}
};

template <algorithm Cell> struct backward_cell : rnn_primitive_desc_base {
    backward_cell() = default;
    backward_cell(dnnl_primitive_desc_t pd) : rnn_base(pd, prop_kind::backward, Cell) {}
};

// A GRU and an AUGRU each take the same arguments as their linear-before-reset twin.

template <algorithm Cell> struct forward_gru : forward_cell<Cell> {
    forward_gru() = default;
    forward_gru(dnnl_primitive_desc_t pd) : forward_cell<Cell>(pd) {}
    forward_gru(const engine &aengine, prop_kind pass, rnn_direction direction, desc_ref src_layer,
                desc_ref src_iter, desc_ref weights_layer, desc_ref weights_iter, desc_ref bias,
                desc_ref dst_layer, desc_ref dst_iter, const primitive_attr &attr = default_attr(),
                bool allow_empty = false) {
        const auto create = Cell == algorithm::lbr_gru ? dnnl_lbr_gru_forward_primitive_desc_create
                                                       : dnnl_gru_forward_primitive_desc_create;
        this->describe(allow_empty, create, aengine, pass, direction, src_layer, src_iter,
                       weights_layer, weights_iter, bias, dst_layer, dst_iter, rnn_flags::undef,
                       attr);
    }
};

template <algorithm Cell, typename Hint> struct backward_gru : backward_cell<Cell> {
    backward_gru() = default;
    backward_gru(dnnl_primitive_desc_t pd) : backward_cell<Cell>(pd) {}
    backward_gru(const engine &aengine, prop_kind pass, rnn_direction direction, desc_ref src_layer,
                 desc_ref src_iter, desc_ref weights_layer, desc_ref weights_iter, desc_ref bias,
                 desc_ref dst_layer, desc_ref dst_iter, desc_ref diff_src_layer,
                 desc_ref diff_src_iter, desc_ref diff_weights_layer, desc_ref diff_weights_iter,
                 desc_ref diff_bias, desc_ref diff_dst_layer, desc_ref diff_dst_iter,
                 const Hint &hint, const primitive_attr &attr = default_attr(),
                 bool allow_empty = false) {
        const auto create = Cell == algorithm::lbr_gru ? dnnl_lbr_gru_backward_primitive_desc_create
                                                       : dnnl_gru_backward_primitive_desc_create;
        this->describe(allow_empty, create, aengine, pass, direction, src_layer, src_iter,
                       weights_layer, weights_iter, bias, dst_layer, dst_iter, diff_src_layer,
                       diff_src_iter, diff_weights_layer, diff_weights_iter, diff_bias,
                       diff_dst_layer, diff_dst_iter, rnn_flags::undef, hint, attr);
    }
};

template <algorithm Cell> struct forward_augru : forward_cell<Cell> {
    forward_augru() = default;
    forward_augru(dnnl_primitive_desc_t pd) : forward_cell<Cell>(pd) {}
    forward_augru(const engine &aengine, prop_kind pass, rnn_direction direction,
                  desc_ref src_layer, desc_ref src_iter, desc_ref attention, desc_ref weights_layer,
                  desc_ref weights_iter, desc_ref bias, desc_ref dst_layer, desc_ref dst_iter,
                  const primitive_attr &attr = default_attr(), bool allow_empty = false) {
        const auto create = Cell == algorithm::lbr_augru
                                ? dnnl_lbr_augru_forward_primitive_desc_create
                                : dnnl_augru_forward_primitive_desc_create;
        this->describe(allow_empty, create, aengine, pass, direction, src_layer, src_iter,
                       attention, weights_layer, weights_iter, bias, dst_layer, dst_iter,
                       rnn_flags::undef, attr);
    }

    memory::desc attention_desc() const { return this->augru_attention_desc(); }
};

template <algorithm Cell, typename Hint> struct backward_augru : backward_cell<Cell> {
    backward_augru() = default;
    backward_augru(dnnl_primitive_desc_t pd) : backward_cell<Cell>(pd) {}
    backward_augru(const engine &aengine, prop_kind pass, rnn_direction direction,
                   desc_ref src_layer, desc_ref src_iter, desc_ref attention,
                   desc_ref weights_layer, desc_ref weights_iter, desc_ref bias, desc_ref dst_layer,
                   desc_ref dst_iter, desc_ref diff_src_layer, desc_ref diff_src_iter,
                   desc_ref diff_attention, desc_ref diff_weights_layer, desc_ref diff_weights_iter,
                   desc_ref diff_bias, desc_ref diff_dst_layer, desc_ref diff_dst_iter,
                   const Hint &hint, const primitive_attr &attr = default_attr(),
                   bool allow_empty = false) {
        const auto create = Cell == algorithm::lbr_augru
                                ? dnnl_lbr_augru_backward_primitive_desc_create
                                : dnnl_augru_backward_primitive_desc_create;
        this->describe(allow_empty, create, aengine, pass, direction, src_layer, src_iter,
                       attention, weights_layer, weights_iter, bias, dst_layer, dst_iter,
                       diff_src_layer, diff_src_iter, diff_attention, diff_weights_layer,
                       diff_weights_iter, diff_bias, diff_dst_layer, diff_dst_iter,
                       rnn_flags::undef, hint, attr);
    }

    memory::desc attention_desc() const { return this->augru_attention_desc(); }
    memory::desc diff_attention_desc() const { return this->diff_augru_attention_desc(); }
};

} // namespace glue

ANYDNN_PRIMITIVE_WITH(gru_forward, forward_gru, algorithm::vanilla_gru);
ANYDNN_PRIMITIVE_WITH(gru_backward, backward_gru, algorithm::vanilla_gru,
                      gru_forward::primitive_desc);
ANYDNN_PRIMITIVE_WITH(lbr_gru_forward, forward_gru, algorithm::lbr_gru);
ANYDNN_PRIMITIVE_WITH(lbr_gru_backward, backward_gru, algorithm::lbr_gru,
                      lbr_gru_forward::primitive_desc);
ANYDNN_PRIMITIVE_WITH(augru_forward, forward_augru, algorithm::vanilla_augru);
ANYDNN_PRIMITIVE_WITH(augru_backward, backward_augru, algorithm::vanilla_augru,
                      augru_forward::primitive_desc);
ANYDNN_PRIMITIVE_WITH(lbr_augru_forward, forward_augru, algorithm::lbr_augru);
ANYDNN_PRIMITIVE_WITH(lbr_augru_backward, backward_augru, algorithm::lbr_augru,
                      lbr_augru_forward::primitive_desc);

struct vanilla_rnn_forward : primitive {
    /// `alpha` is a ReLU's slope below zero.
    struct primitive_desc : glue::forward_cell<algorithm::vanilla_rnn> {
        using forward_cell::forward_cell;
        primitive_desc() = default;
        primitive_desc(const engine &aengine, prop_kind pass, algorithm activation,
                       rnn_direction direction, desc_ref src_layer, desc_ref src_iter,
                       desc_ref weights_layer, desc_ref weights_iter, desc_ref bias,
                       desc_ref dst_layer, desc_ref dst_iter, float alpha,
                       const primitive_attr &attr = default_attr(), bool allow_empty = false) {
            describe(allow_empty, dnnl_vanilla_rnn_forward_primitive_desc_create, aengine, pass,
                     activation, direction, src_layer, src_iter, weights_layer, weights_iter, bias,
                     dst_layer, dst_iter, rnn_flags::undef, alpha, 0.f, attr);
        }
        primitive_desc(const engine &aengine, prop_kind pass, algorithm activation,
                       rnn_direction direction, desc_ref src_layer, desc_ref src_iter,
                       desc_ref weights_layer, desc_ref weights_iter, desc_ref bias,
                       desc_ref dst_layer, desc_ref dst_iter,
                       const primitive_attr &attr = default_attr(), bool allow_empty = false)
            : primitive_desc(aengine, pass, activation, direction, src_layer, src_iter,
                             weights_layer, weights_iter, bias, dst_layer, dst_iter, 0.f, attr,
                             allow_empty) {}
    };
    ANYDNN_PRIMITIVE(vanilla_rnn_forward)
};

struct vanilla_rnn_backward : primitive {
    struct primitive_desc : glue::backward_cell<algorithm::vanilla_rnn> {
        using backward_cell::backward_cell;
        primitive_desc() = default;
        primitive_desc(const engine &aengine, prop_kind pass, algorithm activation,
                       rnn_direction direction, desc_ref src_layer, desc_ref src_iter,
                       desc_ref weights_layer, desc_ref weights_iter, desc_ref bias,
                       desc_ref dst_layer, desc_ref dst_iter, desc_ref diff_src_layer,
                       desc_ref diff_src_iter, desc_ref diff_weights_layer,
                       desc_ref diff_weights_iter, desc_ref diff_bias, desc_ref diff_dst_layer,
                       desc_ref diff_dst_iter, float alpha,
                       const vanilla_rnn_forward::primitive_desc &hint,
                       const primitive_attr &attr = default_attr(), bool allow_empty = false) {
            describe(allow_empty, dnnl_vanilla_rnn_backward_primitive_desc_create, aengine, pass,
                     activation, direction, src_layer, src_iter, weights_layer, weights_iter, bias,
                     dst_layer, dst_iter, diff_src_layer, diff_src_iter, diff_weights_layer,
                     diff_weights_iter, diff_bias, diff_dst_layer, diff_dst_iter, rnn_flags::undef,
                     alpha, 0.f, hint, attr);
        }
        primitive_desc(const engine &aengine, prop_kind pass, algorithm activation,
                       rnn_direction direction, desc_ref src_layer, desc_ref src_iter,
                       desc_ref weights_layer, desc_ref weights_iter, desc_ref bias,
                       desc_ref dst_layer, desc_ref dst_iter, desc_ref diff_src_layer,
                       desc_ref diff_src_iter, desc_ref diff_weights_layer,
                       desc_ref diff_weights_iter, desc_ref diff_bias, desc_ref diff_dst_layer,
                       desc_ref diff_dst_iter, const vanilla_rnn_forward::primitive_desc &hint,
                       const primitive_attr &attr = default_attr(), bool allow_empty = false)
            : primitive_desc(aengine, pass, activation, direction, src_layer, src_iter,
                             weights_layer, weights_iter, bias, dst_layer, dst_iter, diff_src_layer,
                             diff_src_iter, diff_weights_layer, diff_weights_iter, diff_bias,
                             diff_dst_layer, diff_dst_iter, 0.f, hint, attr, allow_empty) {}
    };
    ANYDNN_PRIMITIVE(vanilla_rnn_backward)
};

struct lstm_forward : primitive {
    struct primitive_desc : glue::forward_cell<algorithm::vanilla_lstm> {
        using forward_cell::forward_cell;
        primitive_desc() = default;
        primitive_desc(const engine &aengine, prop_kind pass, rnn_direction direction,
                       desc_ref src_layer, desc_ref src_iter, desc_ref src_iter_c,
                       desc_ref weights_layer, desc_ref weights_iter, desc_ref weights_peephole,
                       desc_ref weights_projection, desc_ref bias, desc_ref dst_layer,
                       desc_ref dst_iter, desc_ref dst_iter_c,
                       const primitive_attr &attr = default_attr(), bool allow_empty = false) {
            describe(allow_empty, dnnl_lstm_forward_primitive_desc_create, aengine, pass, direction,
                     src_layer, src_iter, src_iter_c, weights_layer, weights_iter, weights_peephole,
                     weights_projection, bias, dst_layer, dst_iter, dst_iter_c, rnn_flags::undef,
                     attr);
        }
        primitive_desc(const engine &aengine, prop_kind pass, rnn_direction direction,
                       desc_ref src_layer, desc_ref src_iter, desc_ref src_iter_c,
                       desc_ref weights_layer, desc_ref weights_iter, desc_ref weights_peephole,
                       desc_ref bias, desc_ref dst_layer, desc_ref dst_iter, desc_ref dst_iter_c,
                       const primitive_attr &attr = default_attr(), bool allow_empty = false) {
            describe(allow_empty, dnnl_lstm_forward_primitive_desc_create, aengine, pass, direction,
                     src_layer, src_iter, src_iter_c, weights_layer, weights_iter, weights_peephole,
                     nullptr, bias, dst_layer, dst_iter, dst_iter_c, rnn_flags::undef, attr);
        }
        primitive_desc(const engine &aengine, prop_kind pass, rnn_direction direction,
                       desc_ref src_layer, desc_ref src_iter, desc_ref src_iter_c,
                       desc_ref weights_layer, desc_ref weights_iter, desc_ref bias,
                       desc_ref dst_layer, desc_ref dst_iter, desc_ref dst_iter_c,
                       const primitive_attr &attr = default_attr(), bool allow_empty = false) {
            describe(allow_empty, dnnl_lstm_forward_primitive_desc_create, aengine, pass, direction,
                     src_layer, src_iter, src_iter_c, weights_layer, weights_iter, nullptr, nullptr,
                     bias, dst_layer, dst_iter, dst_iter_c, rnn_flags::undef, attr);
        }
    };
    ANYDNN_PRIMITIVE(lstm_forward)
};

struct lstm_backward : primitive {
    struct primitive_desc : glue::backward_cell<algorithm::vanilla_lstm> {
        using backward_cell::backward_cell;
        primitive_desc() = default;
        primitive_desc(const engine &aengine, prop_kind pass, rnn_direction direction,
                       desc_ref src_layer, desc_ref src_iter, desc_ref src_iter_c,
                       desc_ref weights_layer, desc_ref weights_iter, desc_ref weights_peephole,
                       desc_ref weights_projection, desc_ref bias, desc_ref dst_layer,
                       desc_ref dst_iter, desc_ref dst_iter_c, desc_ref diff_src_layer,
                       desc_ref diff_src_iter, desc_ref diff_src_iter_c,
                       desc_ref diff_weights_layer, desc_ref diff_weights_iter,
                       desc_ref diff_weights_peephole, desc_ref diff_weights_projection,
                       desc_ref diff_bias, desc_ref diff_dst_layer, desc_ref diff_dst_iter,
                       desc_ref diff_dst_iter_c, const lstm_forward::primitive_desc &hint,
                       const primitive_attr &attr = default_attr(), bool allow_empty = false) {
            describe(allow_empty, dnnl_lstm_backward_primitive_desc_create, aengine, pass,
                     direction, src_layer, src_iter, src_iter_c, weights_layer, weights_iter,
                     weights_peephole, weights_projection, bias, dst_layer, dst_iter, dst_iter_c,
                     diff_src_layer, diff_src_iter, diff_src_iter_c, diff_weights_layer,
                     diff_weights_iter, diff_weights_peephole, diff_weights_projection, diff_bias,
                     diff_dst_layer, diff_dst_iter, diff_dst_iter_c, rnn_flags::undef, hint, attr);
        }
        primitive_desc(const engine &aengine, prop_kind pass, rnn_direction direction,
                       desc_ref src_layer, desc_ref src_iter, desc_ref src_iter_c,
                       desc_ref weights_layer, desc_ref weights_iter, desc_ref weights_peephole,
                       desc_ref bias, desc_ref dst_layer, desc_ref dst_iter, desc_ref dst_iter_c,
                       desc_ref diff_src_layer, desc_ref diff_src_iter, desc_ref diff_src_iter_c,
                       desc_ref diff_weights_layer, desc_ref diff_weights_iter,
                       desc_ref diff_weights_peephole, desc_ref diff_bias, desc_ref diff_dst_layer,
                       desc_ref diff_dst_iter, desc_ref diff_dst_iter_c,
                       const lstm_forward::primitive_desc &hint,
                       const primitive_attr &attr = default_attr(), bool allow_empty = false) {
            describe(allow_empty, dnnl_lstm_backward_primitive_desc_create, aengine, pass,
                     direction, src_layer, src_iter, src_iter_c, weights_layer, weights_iter,
                     weights_peephole, nullptr, bias, dst_layer, dst_iter, dst_iter_c,
                     diff_src_layer, diff_src_iter, diff_src_iter_c, diff_weights_layer,
                     diff_weights_iter, diff_weights_peephole, nullptr, diff_bias, diff_dst_layer,
                     diff_dst_iter, diff_dst_iter_c, rnn_flags::undef, hint, attr);
        }
        primitive_desc(const engine &aengine, prop_kind pass, rnn_direction direction,
                       desc_ref src_layer, desc_ref src_iter, desc_ref src_iter_c,
                       desc_ref weights_layer, desc_ref weights_iter, desc_ref bias,
                       desc_ref dst_layer, desc_ref dst_iter, desc_ref dst_iter_c,
                       desc_ref diff_src_layer, desc_ref diff_src_iter, desc_ref diff_src_iter_c,
                       desc_ref diff_weights_layer, desc_ref diff_weights_iter, desc_ref diff_bias,
                       desc_ref diff_dst_layer, desc_ref diff_dst_iter, desc_ref diff_dst_iter_c,
                       const lstm_forward::primitive_desc &hint,
                       const primitive_attr &attr = default_attr(), bool allow_empty = false) {
            describe(allow_empty, dnnl_lstm_backward_primitive_desc_create, aengine, pass,
                     direction, src_layer, src_iter, src_iter_c, weights_layer, weights_iter,
                     nullptr, nullptr, bias, dst_layer, dst_iter, dst_iter_c, diff_src_layer,
                     diff_src_iter, diff_src_iter_c, diff_weights_layer, diff_weights_iter, nullptr,
                     nullptr, diff_bias, diff_dst_layer, diff_dst_iter, diff_dst_iter_c,
                     rnn_flags::undef, hint, attr);
        }
    };
    ANYDNN_PRIMITIVE(lstm_backward)
};

} // namespace dnnl

#endif
