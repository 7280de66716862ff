//! A problem in the words of an `ONEDNN_VERBOSE` line.

use std::collections::BTreeMap;

use super::Problem;
use super::describe::{Fields, mask, number};
use super::dispatch::primitive_of;
use crate::desc::{
    AccumulationMode, ArgId, Attr, DataType, FpmathMode, PostOp, Quantization, QuantizationMode,
    ScratchpadMode, arg, dims_text,
};

/// The fields of a verbose line, in order. The implementation's name goes after `kind`.
#[derive(Clone, Debug)]
pub struct Description {
    pub kind: &'static str,
    pub prop: &'static str,
    pub descs: String,
    pub attrs: String,
    pub aux: String,
    pub shape: String,
}

pub fn describe(problem: &Problem) -> Description {
    let Fields { tensors, aux, shape } = primitive_of(&problem.operation).describe(problem);
    let (kind, prop) = (problem.operation.name(), problem.propagation.name());
    Description { kind, prop, descs: tensors.join(" "), attrs: attributes(problem), aux, shape }
}

fn attributes(problem: &Problem) -> String {
    let attr: &Attr = &problem.attr;
    let mut fields = Vec::new();
    let mut add = |name: &str, is_set: bool, value: String| {
        if is_set && !value.is_empty() {
            fields.push(format!("{name}:{value}"));
        }
    };
    add("attr-scratchpad", attr.scratchpad != ScratchpadMode::Library, attr.scratchpad.to_string());
    add(
        "attr-fpmath",
        attr.fpmath != FpmathMode::Strict || attr.fpmath_applies_to_int,
        format!("{}{}", attr.fpmath, if attr.fpmath_applies_to_int { ":true" } else { "" }),
    );
    let accumulation = attr.accumulation;
    add("attr-acc-mode", accumulation != AccumulationMode::Strict, accumulation.to_string());
    add("attr-rounding-mode", true, by_argument(&attr.rounding, ToString::to_string));
    add("attr-deterministic", attr.deterministic, "1".into());
    add("attr-scales", true, by_argument(&attr.scales, quantization));
    add("attr-zero-points", true, by_argument(&attr.zero_points, quantization));
    add(
        "attr-precomputed-reductions",
        true,
        by_argument(&attr.precomputed_reductions, quantization),
    );
    let post_ops = attr.post_ops.0.iter().enumerate().map(|(at, it)| post_op(problem, at, it));
    add("attr-post-ops", true, post_ops.collect::<Vec<_>>().join("+"));
    if let Some(data) = attr.rnn_data.filter(|data| !data.is_default()) {
        add(
            "rnn_data_qparams",
            true,
            format!("{}:{};", number(data.scale.0), number(data.shift.0)),
        );
    }
    if let Some(dropout) = &attr.dropout {
        let (offset, host) = (u8::from(dropout.has_offset), u8::from(dropout.on_host));
        let mask = asked_tag(problem, arg::DROPOUT_MASK);
        add("attr-dropout", true, format!("{mask}:{}:{offset}:{host}", dropout.seed_type.name()));
    }
    fields.join(" ")
}

/// The layout as the caller gave it.
fn asked_tag(problem: &Problem, id: ArgId) -> String {
    match problem.argument(id) {
        None => "undef".into(),
        Some(argument) if argument.was_any => "any".into(),
        Some(argument) if argument.desc.grouping().is_some() => "grouped".into(),
        Some(argument) => argument.desc.layout().map(|it| it.to_string()).unwrap_or_default(),
    }
}

fn by_argument<T>(entries: &BTreeMap<ArgId, T>, word: impl Fn(&T) -> String) -> String {
    let words = entries.iter().map(|(&id, value)| format!("{}:{}", label(id), word(value)));
    words.collect::<Vec<_>>().join("+")
}

fn label(id: ArgId) -> String {
    match id {
        arg::SRC..=arg::SRC_2 => format!("src{}", id - arg::SRC),
        arg::DST => "dst".into(),
        arg::WEIGHTS => "wei".into(),
        arg::DIFF_SRC => "diff_src".into(),
        arg::DIFF_WEIGHTS => "diff_wei".into(),
        arg::POST_OP_DW.. => format!("attr_post_op_dw_{}", label(id - arg::POST_OP_DW)),
        arg::MULTIPLE_SRC.. => format!("msrc{}", id - arg::MULTIPLE_SRC),
        _ => "unsupported arg".into(),
    }
}

fn quantization(quantization: &Quantization) -> String {
    let Quantization { mask, groups, data_type, on_host, mode } = quantization;
    let mut words = vec![mask.to_string(), data_type.name().into()];
    words.extend((!groups.is_empty()).then(|| dims_text(groups)));
    words.extend(on_host.then(|| "host_scalar".into()));
    words.extend((*mode != QuantizationMode::Static).then(|| mode.to_string()));
    words.join(":")
}

fn post_op(problem: &Problem, position: usize, post_op: &PostOp) -> String {
    // Trailing parameters that have their default are left out.
    let shortened = |name: &str, parameters: &[(String, &str)]| {
        let shown = parameters.iter().rposition(|(value, default)| value != default);
        let shown = parameters.iter().take(shown.map_or(0, |last| last + 1));
        shown.fold(name.to_owned(), |words, (value, _)| words + ":" + value)
    };
    match post_op {
        PostOp::Sum { scale, zero_point, data_type } => shortened(
            "sum",
            &[
                (number(scale.0), "1"),
                (zero_point.to_string(), "0"),
                (data_type.name().into(), "undef"),
            ],
        ),
        PostOp::Eltwise { algorithm, alpha, beta } => {
            shortened(algorithm.name(), &[(number(alpha.0), "0"), (number(beta.0), "0")])
        }
        PostOp::Binary { algorithm, src1, .. } => {
            let mask = mask(&src1.dims, |dim| dim != 1);
            let words = format!("{algorithm}:{}:{mask}", src1.data_type.name());
            match asked_tag(problem, arg::post_op(position) | arg::SRC_1) {
                tag if tag != "any" && src1.grouping().is_none() && mask.count_ones() <= 1 => words,
                tag => format!("{words}:{tag}"),
            }
        }
        PostOp::Prelu { mask } => format!("prelu:{mask}"),
        PostOp::Depthwise { weights, dst, kernel, stride, padding, .. } => {
            let words = format!("dw:k{kernel}s{stride}p{padding}");
            let shows_type = *weights == DataType::S8 || *dst != DataType::F32;
            if shows_type { format!("{words}:{}", dst.name()) } else { words }
        }
    }
}
