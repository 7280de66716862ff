//! Problems of every primitive, as the C functions put them together.

use dnnl::desc::DataType::{self, *};
use dnnl::desc::{ArgId, BinaryAlgorithm, Dims, EltwiseAlgorithm, Encoding, MemoryDesc};
use dnnl::desc::{Grouping, Sparse, arg};
use dnnl::error::Result;
use dnnl::ops::Propagation::{self, *};
use dnnl::ops::normalization::Normalization;
use dnnl::ops::{self, Operation, Problem, Tensors, Usage, Window};

use crate::draw::Draw;
use crate::problems::copy;

pub fn case(draw: &mut Draw, take: crate::Taker) -> bool {
    let family = draw.pick(&[
        matmul,
        matmul,
        matmul,
        grouped_matmul,
        convolution,
        convolution,
        convolution,
        inner_product,
        pooling,
        resampling,
        of_one_shape,
        of_one_shape,
        normalization,
        broadcasting,
        broadcasting,
        listed,
        rnn,
    ]);
    let Ok(mut problem) = family(draw) else { return false };
    crate::attributes::add(draw, &mut problem);
    take(draw, problem).inspect_err(|error| draw.show(error)).is_ok()
}

/// The types of src, weights and dst.
fn gemm_types(draw: &mut Draw) -> [DataType; 3] {
    let (real, any) = (draw.pick(&[F32, Bf16, Bf16, F16]), [(); 3].map(|()| draw.data_type()));
    let narrow = draw.pick(&[S4, U4, S8, U8, F4E2m1]);
    draw.pick(&[
        [real; 3],
        [real; 3],
        [real; 3],
        [real, narrow, real],
        [U8, S8, any[0]],
        [F8E4m3, F8E4m3, real],
        any,
    ])
}

/// `dims` are of src, weights, bias and dst.
fn gemm(draw: &mut Draw, mut problem: Problem, dims: [&[i64]; 4]) -> Result<Problem> {
    let [src, weights, dst] = gemm_types(draw);
    let has_bias = problem.propagation != BackwardData && draw.chance(0.5);
    let tensors = Tensors::of(&problem).with_usages().into_iter().zip(dims);
    for (index, ((id, usage), dims)) in tensors.enumerate().filter(|it| it.0 != 2 || has_bias) {
        problem.set(id, draw.open_desc(dims, [src, weights, F32, dst][index])?, usage);
    }
    Ok(problem)
}

fn matmul(draw: &mut Draw) -> Result<Problem> {
    let batch = if draw.chance(0.5) { Dims::new() } else { draw.dims(0..=10) };
    let [m, n, k] = [(); 3].map(|()| draw.extent());
    let shared = draw.within(&batch);
    let [a, b] = draw.pick(&[[batch, shared], [shared, batch]]);
    let [src, weights, dst] = [(a, [m, k]), (b, [k, n]), (batch, [m, n])]
        .map(|(batch, sides)| [&batch[..], &sides].concat());
    let bias = draw.within(&dst);
    let mut problem = gemm(
        draw,
        Problem::new(ops::matmul::Matmul, Propagation::Undef),
        [&src, &weights, &bias, &dst],
    )?;
    if batch.is_empty() && draw.chance(0.1) {
        let (id, dims) = draw.pick(&[(arg::SRC, src), (arg::WEIGHTS, weights)]);
        let encoding = draw
            .pick(&[Encoding::Csr { indices: S32, pointers: S32 }, Encoding::Coo { indices: S32 }]);
        let sparse = Sparse { encoding, nonzeros: draw.extent() };
        problem.set(id, MemoryDesc::sparse(&dims, draw.data_type(), sparse)?, Usage::Input);
    }
    Ok(problem)
}

fn grouped_matmul(draw: &mut Draw) -> Result<Problem> {
    let ([groups, m, n, k], variable_dim) =
        ([(); 4].map(|()| draw.extent()), draw.pick(&[0, 0, 1]));
    let [src, weights, dst] = gemm_types(draw);
    let grouped = |dims: [i64; 2], data_type, variable_dim| {
        MemoryDesc::grouped(&dims, data_type, Grouping { variable_dim, groups })
    };
    let [weights, dst] = match variable_dim {
        0 => [draw.open_desc(&[groups, k, n], weights)?, grouped([m, n], dst, 0)?],
        _ => [grouped([k, n], weights, 0)?, draw.open_desc(&[groups, m, n], dst)?],
    };
    let problem = Problem::new(ops::matmul::Matmul, Propagation::Undef);
    let problem = problem.input(arg::SRC, grouped([m, k], src, variable_dim)?);
    Ok(problem.input(arg::WEIGHTS, weights).output(arg::DST, dst))
}

/// A window, and the spatial extents of its kernel, its input and its output.
fn window(draw: &mut Draw) -> (Window, [Vec<i64>; 3]) {
    let (mut window, mut extents) = (Window::default(), <[Vec<i64>; 3]>::default());
    for _ in 0..draw.pick(&[1, 2, 2, 3]) {
        let (kernel, wide, stride) = (draw.step(1..=4), draw.extent(), draw.step(1..=3));
        let dilation = if draw.chance(0.7) { 0 } else { draw.step(0..=2) };
        let span = (i128::from(kernel) - 1) * (i128::from(dilation) + 1) + 1;
        let (left, mut right) = (draw.step(0..=2), draw.step(0..=2));
        let room = i128::from(wide) + i128::from(left) + i128::from(right) - span;
        if room < 0 && draw.chance(0.9) {
            right = (i128::from(right) - room) as i64;
        }
        let narrow = room.max(0) / i128::from(stride.max(1)) + 1;
        window.strides.push(stride);
        window.dilations.push(dilation);
        window.padding_left.push(left);
        window.padding_right.push(right);
        extents.iter_mut().zip([kernel, wide, narrow as i64]).for_each(|(list, it)| list.push(it));
    }
    (window, extents)
}

fn gemm_pass(draw: &mut Draw) -> Propagation {
    draw.pick(&[ForwardTraining, ForwardInference, BackwardData, BackwardWeights])
}

fn convolution(draw: &mut Draw) -> Result<Problem> {
    use ops::convolution::{Algorithm, Convolution};
    let (algorithm, (window, [kernel, mut src, mut dst])) =
        (draw.pick(Algorithm::ALL), window(draw));
    if algorithm.is_transposed() {
        std::mem::swap(&mut src, &mut dst);
    }
    let [batch, inputs, outputs] = [(); 3].map(|()| draw.extent());
    let groups = draw.chance(0.4).then(|| draw.extent());
    let image = |channels: i64, spatial| {
        [vec![batch, channels.saturating_mul(groups.unwrap_or(1))], spatial].concat()
    };
    let (src, dst) = (image(inputs, src), image(outputs, dst));
    let weights = Vec::from_iter(groups.into_iter().chain([outputs, inputs]).chain(kernel));
    let problem = Problem::new(Convolution { algorithm, window }, gemm_pass(draw));
    gemm(draw, problem, [&src, &weights, &dst[1..2], &dst])
}

fn inner_product(draw: &mut Draw) -> Result<Problem> {
    let (src, outputs) = (draw.dims(2..=5), draw.extent());
    let weights = [&[outputs], &src[1..]].concat();
    let problem = Problem::new(ops::inner_product::InnerProduct, gemm_pass(draw));
    gemm(draw, problem, [&src, &weights, &[outputs], &[src[0], outputs]])
}

fn direction(draw: &mut Draw) -> Propagation {
    draw.pick(&[ForwardTraining, ForwardInference, BackwardData])
}

/// A pass with src and dst. A backward one has their gradients, and perhaps `data` of the forward.
fn pass(
    draw: &mut Draw,
    mut problem: Problem,
    [src, dst]: [&[i64]; 2],
    data: Option<ArgId>,
) -> Result<Problem> {
    let data_type = draw.data_type();
    let other = if draw.chance(0.8) { data_type } else { draw.data_type() };
    if !problem.propagation.is_backward() {
        return Ok(problem
            .input(arg::SRC, draw.desc(src, data_type)?)
            .output(arg::DST, draw.open_desc(dst, other)?));
    }
    if let Some(id) = data {
        problem.set(id, draw.desc(src, data_type)?, Usage::Input);
    }
    if draw.chance(0.5) {
        let forward = Problem::new(problem.operation.clone(), ForwardTraining);
        problem.hint =
            pass(draw, forward, [src, dst], None).and_then(ops::complete).ok().map(Box::new);
    }
    Ok(problem
        .output(arg::DIFF_SRC, draw.open_desc(src, other)?)
        .input(arg::DIFF_DST, draw.open_desc(dst, data_type)?))
}

fn pooling(draw: &mut Draw) -> Result<Problem> {
    use ops::pooling::{Pooling, PoolingAlgorithm};
    let ((window, [kernel, src, dst]), images) = (window(draw), draw.dims(2..=2));
    let pooling = Pooling {
        algorithm: draw.pick(PoolingAlgorithm::ALL),
        kernel: kernel.into_iter().collect(),
        window,
    };
    let [src, dst] = [src, dst].map(|spatial| [&images[..], &spatial].concat());
    let problem = Problem::new(pooling, direction(draw));
    pass(draw, problem, [&src, &dst], None)
}

fn resampling(draw: &mut Draw) -> Result<Problem> {
    use ops::resampling::{Resampling, ResamplingAlgorithm};
    let src = draw.dims(3..=5);
    let dst =
        Vec::from_iter((0..src.len()).map(|dim| if dim < 2 { src[dim] } else { draw.extent() }));
    let factors = (2..src.len()).map(|_| draw.float()).collect();
    let problem = Problem::new(
        Resampling::new(draw.pick(ResamplingAlgorithm::ALL), factors),
        direction(draw),
    );
    let mut problem = pass(draw, problem, [&src, &dst], None)?;
    problem.arguments.retain(|argument| argument.id != arg::DST || draw.chance(0.7));
    Ok(problem)
}

fn axis(draw: &mut Draw, dims: &[i64]) -> (usize, i32) {
    let dim = draw.rng.usize(..dims.len());
    (dim, draw.near(dim as i64) as i32)
}

fn of_one_shape(draw: &mut Draw) -> Result<Problem> {
    let dims = draw.dims(1..=12);
    let ((dim, axis), [alpha, beta, k]) = (axis(draw, &dims), [(); 3].map(|()| draw.float()));
    let (operation, data): (Operation, _) = match draw.rng.u8(0..6) {
        0 => {
            let eltwise =
                ops::eltwise::Eltwise { algorithm: draw.pick(EltwiseAlgorithm::ALL), alpha, beta };
            (eltwise.clone().into(), Some(eltwise.data()))
        }
        1 => {
            let (algorithm, local_size) =
                (draw.pick(ops::lrn::LrnAlgorithm::ALL), draw.step(1..=5));
            (ops::lrn::Lrn { algorithm, local_size, alpha, beta, k }.into(), Some(arg::SRC))
        }
        2 => (ops::shuffle::Shuffle { axis, group_size: draw.divisor(dims[dim]) }.into(), None),
        3 => {
            let algorithm = draw.pick(ops::softmax::SoftmaxAlgorithm::ALL);
            let softmax = ops::softmax::Softmax::new(algorithm, axis);
            (softmax.into(), Some(arg::DST))
        }
        _ => {
            let [from, to] = [(); 2].map(|()| draw.data_type());
            return Ok(copy(draw.desc(&dims, from)?, draw.desc(&dims, to)?));
        }
    };
    let problem = Problem::new(operation, direction(draw));
    pass(draw, problem, [&dims, &dims], data)
}

fn normalization(draw: &mut Draw) -> Result<Problem> {
    use ops::normalization::{ADD_RELU, RELU, RMS};
    let (dims, kind) = (draw.dims(2..=12), draw.rng.usize(0..3));
    let flags = draw.rng.u32(0..8) | draw.pick([&[0, RELU, ADD_RELU][..], &[0], &[0, RMS]][kind]);
    let normalization =
        Normalization { epsilon: draw.float(), flags: draw.near(flags.into()) as u32 };
    let operation: Operation = match kind {
        0 => ops::batch_normalization::BatchNormalization { normalization }.into(),
        1 => ops::group_normalization::GroupNormalization {
            normalization,
            groups: draw.divisor(dims[1]),
        }
        .into(),
        _ => {
            let [weights_type, diff_weights_type] = [(); 2].map(|()| draw.data_type());
            ops::layer_normalization::LayerNormalization {
                normalization,
                weights_type,
                diff_weights_type,
            }
            .into()
        }
    };
    let mut problem =
        Problem::new(operation, if draw.chance(0.3) { Backward } else { direction(draw) });
    if kind == 2 && draw.chance(0.5) {
        problem.set(arg::VARIANCE, draw.open_desc(&dims[..dims.len() - 1], F32)?, Usage::Input);
    }
    pass(draw, problem, [&dims, &dims], Some(arg::SRC))
}

fn broadcasting(draw: &mut Draw) -> Result<Problem> {
    use ops::reduction::{Reduction, ReductionAlgorithm};
    let (full, data_type) = (draw.dims(1..=12), draw.data_type());
    let (part, condition) = (draw.within(&full), draw.within(&full));
    let (problem, dims) = match draw.rng.u8(0..3) {
        0 => {
            let algorithm = draw.pick(BinaryAlgorithm::ALL);
            let mut problem = Problem::new(ops::binary::Binary { algorithm }, Propagation::Undef);
            if algorithm == BinaryAlgorithm::Select {
                problem.set(arg::SRC_2, draw.open_desc(&condition, S8)?, Usage::Input);
            }
            let [first, second] = draw.pick(&[[full, part], [part, full]]);
            (problem.input(arg::SRC_1, draw.open_desc(&second, data_type)?), [first, full])
        }
        1 => {
            let mut problem =
                Problem::new(ops::prelu::Prelu, draw.pick(&[ForwardTraining, Backward]));
            if problem.propagation == Backward {
                problem.set(arg::DIFF_WEIGHTS, draw.open_desc(&part, data_type)?, Usage::Output);
            }
            (problem.input(arg::WEIGHTS, draw.open_desc(&part, data_type)?), [full, full])
        }
        _ => {
            let reduction = Reduction {
                algorithm: draw.pick(ReductionAlgorithm::ALL),
                p: draw.float(),
                epsilon: draw.float(),
            };
            (Problem::new(reduction, Propagation::Undef), [full, part])
        }
    };
    pass(draw, problem, [&dims[0], &dims[1]], Some(arg::SRC))
}

fn listed(draw: &mut Draw) -> Result<Problem> {
    let (mut dims, data_type, is_sum) = (draw.dims(1..=12), draw.data_type(), draw.chance(0.5));
    let (count, (dim, axis)) = (draw.pick(&[1, 2, 3, 9, 20]), axis(draw, &dims));
    let mut problem = match is_sum {
        true => Problem::new(
            ops::sum::Sum { scales: (0..count).map(|_| draw.float()).collect() },
            Propagation::Undef,
        ),
        false => Problem::new(ops::concat::Concat { axis }, Propagation::Undef),
    };
    let mut total = 0_i64;
    for index in 0..count {
        dims[dim] = if is_sum { dims[dim] } else { draw.extent() };
        total = if is_sum { dims[dim] } else { total.saturating_add(dims[dim]) };
        problem.set(arg::multiple_src(index), draw.desc(&dims, data_type)?, Usage::Input);
    }
    dims[dim] = total;
    let dst =
        if draw.chance(0.3) { MemoryDesc::default() } else { draw.open_desc(&dims, data_type)? };
    Ok(problem.output(arg::DST, dst))
}

fn rnn(draw: &mut Draw) -> Result<Problem> {
    use ops::rnn::{Activation, Cell, Direction, Rnn, tensors};
    let (cell, direction) = (draw.pick(Cell::ALL), draw.pick(Direction::ALL));
    let algorithm = draw.pick(&[EltwiseAlgorithm::Relu, EltwiseAlgorithm::Tanh]);
    let activation = (cell == Cell::Vanilla).then(|| Activation {
        algorithm,
        alpha: draw.float(),
        beta: draw.float(),
    });
    let rnn = Rnn { cell, direction, activation, flags: draw.rng.u32(0..2) };
    let mut problem = Problem::new(rnn, draw.pick(&[ForwardTraining, ForwardInference, Backward]));

    let layers =
        if draw.is_wild() { draw.pick(&[0, 1025, 1 << 40]) } else { draw.pick(&[1, 1, 2]) };
    let both = if matches!(direction, Direction::Concat | Direction::Sum) { 2 } else { 1 };
    let [steps, batch, hidden, other] = [(); 4].map(|()| draw.extent());
    let is_lstm = cell == Cell::Lstm;
    let [starts, ends, has_bias, peeps, projects] = [(); 5].map(|()| draw.chance(0.5));
    let state = if is_lstm && projects { draw.extent() } else { hidden };
    let input = if layers > 1 { state } else { other };
    let output = state.saturating_mul(if direction == Direction::Concat { 2 } else { 1 });
    let (gates, biases) = match cell {
        Cell::Vanilla => (1, 1),
        Cell::Lstm => (4, 4),
        Cell::Gru | Cell::Augru => (3, 3),
        Cell::LbrGru | Cell::LbrAugru => (3, 4),
    };
    let real = draw.pick(&[F32, Bf16, F16]);
    let is_int8 = problem.propagation == ForwardInference && draw.chance(0.3);
    let (data, weights) = if is_int8 { (U8, S8) } else { (real, real) };
    let each = |dims: &[i64]| [&[layers, both], dims].concat();
    for (id, is_present, dims, data_type) in [
        (arg::SRC_LAYER, true, vec![steps, batch, input], data),
        (arg::SRC_ITER, starts, each(&[batch, state]), data),
        (arg::SRC_ITER_C, starts && is_lstm, each(&[batch, hidden]), real),
        (
            arg::AUGRU_ATTENTION,
            matches!(cell, Cell::Augru | Cell::LbrAugru),
            vec![steps, batch, 1],
            real,
        ),
        (arg::WEIGHTS_LAYER, true, each(&[input, gates, hidden]), weights),
        (arg::WEIGHTS_ITER, true, each(&[state, gates, hidden]), weights),
        (arg::WEIGHTS_PEEPHOLE, is_lstm && peeps, each(&[3, hidden]), F32),
        (arg::WEIGHTS_PROJECTION, is_lstm && projects, each(&[hidden, state]), weights),
        (arg::BIAS, has_bias, each(&[biases, hidden]), F32),
        (arg::DST_LAYER, true, vec![steps, batch, output], data),
        (arg::DST_ITER, ends, each(&[batch, state]), data),
        (arg::DST_ITER_C, ends && is_lstm, each(&[batch, hidden]), real),
    ] {
        let gradient = (problem.propagation == Backward).then(|| tensors::gradient(id));
        for id in gradient.into_iter().chain([id]).filter(|_| is_present) {
            problem.set(
                id,
                draw.open_desc(&dims, data_type)?,
                tensors::usage(id, problem.propagation),
            );
        }
    }
    Ok(problem)
}
