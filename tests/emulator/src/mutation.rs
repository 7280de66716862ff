//! Edits PTX as a kernel's bug would, to show that the tests notice.

use crate::Result;

#[derive(Clone, Copy)]
pub struct Mutation {
    opcodes: &'static [&'static str],
    /// From an opcode and its operands to the statements that replace them.
    edit: fn(&str, &[&str]) -> String,
    /// Which of a kernel's matching instructions is edited, if not all are.
    site: Option<usize>,
}

impl Mutation {
    /// From `NAME` or `NAME:SITE`.
    pub fn parse(text: &str) -> Result<Self> {
        let (name, site) = text.split_once(':').map_or((text, None), |it| (it.0, Some(it.1)));
        let site = site.map(str::parse).transpose().map_err(|error| format!("{text}: {error}"))?;
        let of = |opcodes, edit| Ok(Self { opcodes, edit, site });
        match name {
            "tma_swizzle" => of(&["tensormap.replace.tile.swizzle_mode"], unswizzle),
            "ldmatrix_swizzle" => of(&["ldmatrix."], swap_odd_rows_chunks),
            "cp_async_wait" => of(&["cp.async.wait_group", "cp.async.wait_all"], remove),
            "tma_store_wait" => of(&["cp.async.bulk.wait_group"], remove),
            "wgmma_wait" => of(&["wgmma.wait_group"], remove),
            "mbarrier_wait" => of(&["mbarrier.try_wait"], succeed_at_once),
            "mbarrier_phase" => of(&["mbarrier.try_wait.parity"], flip_parity),
            "count_opening" => of(&["atom.relaxed.gpu.global.cas"], remove),
            "barrier" => of(&["bar.sync"], remove),
            "shuffle_lane" => of(&["shfl.sync.idx"], read_neighbour),
            "block_read" => of(&["ld.volatile.global"], swap_halves),
            _ => Err(format!("there is no mutation `{name}`")),
        }
    }

    /// Takes PTX without comments, and keeps its line numbers. Also gives the count of edits.
    pub fn apply(&self, ptx: &str) -> (String, usize) {
        let (mut edited, mut sites, mut edits) = (String::new(), 0.., 0);
        for statement in ptx.split_inclusive(';') {
            let start = self.opcodes.iter().find_map(|opcode| statement.find(opcode));
            let Some(start) = start.filter(|_| self.site.is_none() || sites.next() == self.site)
            else {
                edited += statement;
                continue;
            };
            let instruction = statement[start..].trim_end_matches(';');
            let (opcode, operands) =
                instruction.split_once(char::is_whitespace).unwrap_or((instruction, ""));
            edited += &statement[..start];
            edited += &(self.edit)(opcode, &Vec::from_iter(operands.split(',').map(str::trim)));
            edits += 1;
        }
        (edited, edits)
    }
}

fn remove(_: &str, _: &[&str]) -> String {
    String::new()
}

fn unswizzle(opcode: &str, operands: &[&str]) -> String {
    format!("{opcode} {}, 0;", operands[0])
}

/// As if the swizzle left out the lowest bit of the row.
fn swap_odd_rows_chunks(opcode: &str, operands: &[&str]) -> String {
    let (address, registers) = operands.split_last().expect("a split is never empty");
    let (address, registers) = (address.trim_matches(['[', ']']), registers.join(", "));
    format!(
        "{{ .reg .b32 wrong; shr.u32 wrong, {address}, 3; and.b32 wrong, wrong, 16; \
         xor.b32 wrong, wrong, {address}; {opcode} {registers}, [wrong]; }}"
    )
}

/// This also makes a stand-in for a matrix instruction wrong.
fn read_neighbour(opcode: &str, operands: &[&str]) -> String {
    let (before, lane, after) = (operands[..2].join(", "), operands[2], operands[3..].join(", "));
    format!("{{ .reg .b32 wrong; xor.b32 wrong, {lane}, 1; {opcode} {before}, wrong, {after}; }}")
}

/// As if Intel's block reads gave each two neighbours in the other order.
fn swap_halves(opcode: &str, operands: &[&str]) -> String {
    let (value, address) = (operands[0], operands[1].trim_matches(['[', ']']));
    format!("{{ .reg .b64 wrong; xor.b64 wrong, {address}, 2; {opcode} {value}, [wrong]; }}")
}

fn succeed_at_once(_: &str, operands: &[&str]) -> String {
    format!("mov.pred {}, 1;", operands[0])
}

fn flip_parity(opcode: &str, operands: &[&str]) -> String {
    let (done, barrier, parity) = (operands[0], operands[1], operands[2]);
    format!("{{ .reg .b32 wrong; xor.b32 wrong, {parity}, 1; {opcode} {done}, {barrier}, wrong; }}")
}
