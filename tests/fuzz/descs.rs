//! Memory descriptors from blobs, from tags and from each other. One that is accepted must be
//! as sound as any other.

use dnnl::abi::dnnl_format_tag_t;
use dnnl::desc::{BLOB_BYTES, BLOB_HEADER_BYTES, DataType, Dims, Encoding, Layout, MemoryDesc};
use dnnl::desc::{Grouping, RUNTIME_DIM, Sparse};
use dnnl::error::Result;

use crate::draw::Draw;
use crate::problems::copy;
use crate::{bytes, planning};

fn any_desc(draw: &mut Draw) -> Result<MemoryDesc> {
    let (mut dims, data_type) = (draw.dims(1..=12), draw.data_type());
    let (indices, pointers) = (draw.data_type(), draw.data_type());
    let encoding = draw.pick(&[
        Encoding::Csr { indices, pointers },
        Encoding::Coo { indices },
        Encoding::Packed,
    ]);
    if draw.chance(0.05) {
        dims[0] = RUNTIME_DIM;
    }
    let blocks = draw.rng.usize(0..=12);
    match draw.rng.u8(0..12) {
        0 => MemoryDesc::sparse(
            &dims[..dims.len().min(2)],
            data_type,
            Sparse { encoding, nonzeros: draw.extent() },
        ),
        1 => MemoryDesc::any(&dims, data_type),
        2 => MemoryDesc::host_scalar(data_type),
        3 => MemoryDesc::with_default_strides(&dims, data_type),
        4 => MemoryDesc::with_layout(&dims, data_type, &draw.layout(dims.len(), blocks)),
        5 => {
            let grouping = Grouping { variable_dim: draw.rng.usize(0..3), groups: draw.extent() };
            MemoryDesc::grouped(&dims[..dims.len().min(2)], data_type, grouping)
        }
        _ => draw.desc(&dims, data_type),
    }
}

fn has_places(desc: &MemoryDesc) -> bool {
    desc.blocking().is_some() && !desc.has_zero_dim() && !desc.has_runtime_dims_or_strides()
}

fn any_index(draw: &mut Draw, dims: &[i64]) -> Dims {
    dims.iter().map(|&dim| if draw.chance(0.5) { dim - 1 } else { draw.rng.i64(0..dim) }).collect()
}

fn place(desc: &MemoryDesc, index: &[i64]) -> i64 {
    desc.offset + desc.blocking().unwrap().offset_of(index)
}

/// Asks it all that the library asks of a descriptor.
fn check(draw: &mut Draw, desc: &MemoryDesc) {
    draw.show(desc);
    draw.show(&(
        desc.verbose(false),
        desc.to_string(),
        desc.is_dense(),
        desc.require_rows_on_bytes(),
    ));
    assert_eq!(MemoryDesc::from_blob(&desc.to_blob()).as_ref(), Ok(desc));
    assert!(desc.is_equivalent(desc) && (0..4).all(|handle| desc.extent(handle) != usize::MAX));
    if has_places(desc) {
        let end = i128::from(place(desc, &any_index(draw, &desc.padded_dims))) + 1;
        assert!(end > 0 && end * i128::from(desc.data_type.bits()) <= 8 * desc.extent(0) as i128);
    }
    if let (true, Ok(other)) = (draw.chance(0.1), desc.layout_for(&desc.dims, DataType::F32)) {
        let [src, dst] = draw.pick(&[[desc, &other], [&other, desc]]).map(Clone::clone);
        _ = planning::plan(draw, copy(src, dst));
    }
}

pub fn blob(draw: &mut Draw) -> bool {
    let Ok(desc) = any_desc(draw) else { return false };
    let (whole, body) = (desc.to_blob(), BLOB_BYTES - 8);
    let mut blob = whole.clone();
    if draw.chance(0.2) {
        bytes::mutate(draw, &mut blob, &[0, 1, 255]);
        assert_eq!(MemoryDesc::from_blob(&blob).ok(), blob.starts_with(&whole).then_some(desc));
        return false;
    }
    // Words are changed and the checksum is made again, so that the rules behind it are reached.
    let (words, rank) = (blob[BLOB_HEADER_BYTES..body].as_chunks_mut::<8>().0, desc.rank());
    let used = words.iter().rposition(|word| *word != [0; 8]).unwrap_or(0) + 2;
    for _ in 0..draw.rng.u8(1..4) {
        let at = draw.rng.usize(..used.min(words.len()));
        let (old, edge) = (i64::from_le_bytes(words[at]), draw.edge());
        let near = [old.wrapping_add(1), old.wrapping_sub(1), old.wrapping_mul(2), old / 2];
        let new = draw.pick(&[&near[..], &[0, 1, -1, edge, edge, i64::MAX, RUNTIME_DIM]].concat());
        words[at] = new.to_le_bytes();
        if (2..2 + rank).contains(&at) && draw.chance(0.7) {
            words[at + rank] = words[at];
        }
    }
    let checksum = blake3::hash(&blob[..body]);
    blob[body..].copy_from_slice(&checksum.as_bytes()[..8]);
    MemoryDesc::from_blob(&blob).inspect(|desc| views(draw, desc)).is_ok()
}

pub fn tag(draw: &mut Draw) -> bool {
    let known = dnnl_format_tag_t(draw.rng.i32(0..dnnl_format_tag_t::dnnl_format_tag_last.0));
    let mut name = Vec::from(known.name().unwrap());
    if draw.chance(0.2) {
        name.extend(format!("{}a", draw.edge()).bytes());
    }
    bytes::mutate(draw, &mut name, "abcdlmzABL0012489+- \0é٣Ⅷ".as_bytes());
    let name = String::from_utf8_lossy(&name);
    draw.show(&name);
    let rank = name.parse::<Layout>().map_or(2, |layout| {
        assert_eq!(layout.to_string().parse().as_ref(), Ok(&layout));
        layout.order.len()
    });
    let dims = Vec::from_iter((0..rank).map(|_| draw.extent()));
    MemoryDesc::tagged(&dims, draw.data_type(), &name).inspect(|desc| check(draw, desc)).is_ok()
}

pub fn view(draw: &mut Draw) -> bool {
    any_desc(draw).inspect(|desc| views(draw, desc)).is_ok()
}

/// Checks `desc`, and that a view of it, and so on, finds an element where `desc` has it.
fn views(draw: &mut Draw, desc: &MemoryDesc) {
    check(draw, desc);
    let (dims, way) = (desc.dims, draw.rng.u8(0..3));
    let order = draw.permutation(dims.len());
    let start = Dims::from_iter(dims.iter().map(|&dim| {
        let start = draw.pick(&[0, 0, 0, 16, dim / 2]).min(dim.max(0));
        draw.near(start)
    }));
    let view = match way {
        0 => desc.permute(&order),
        1 => {
            let size = |(&dim, start): (&i64, i64)| {
                draw.pick(&[dim.saturating_sub(start), dim.saturating_sub(start), 1])
            };
            desc.submemory(&Vec::from_iter(dims.iter().zip(start).map(size)), &start)
        }
        _ => desc.reshape(&regrouped(draw, &dims)),
    };
    let Ok(view) = view else { return };
    if has_places(&view) {
        let index = any_index(draw, &view.dims);
        let mut position = index.iter().zip(view.dims).fold(0, |outer, (at, dim)| outer * dim + at);
        let mut own = dims;
        for dim in (0..dims.len()).rev() {
            own[dim] = match way {
                0 => index[order[dim]],
                1 => index[dim] + start[dim],
                _ => position % dims[dim],
            };
            position /= dims[dim];
        }
        assert_eq!(place(&view, &index), place(desc, &own), "{desc:?} as {view:?}");
    }
    if draw.chance(0.5) { views(draw, &view) } else { check(draw, &view) }
}

/// Some of the dims split, and some joined.
fn regrouped(draw: &mut Draw, dims: &[i64]) -> Vec<i64> {
    let mut all: Vec<i64> = Vec::new();
    for &dim in dims {
        let part = draw.divisor(dim).max(1);
        match (draw.rng.u8(0..4), all.last_mut()) {
            (0, Some(last)) => *last = last.saturating_mul(dim),
            (1, _) => all.extend([dim / part, part]),
            _ => all.push(draw.near(dim)),
        }
    }
    all
}
