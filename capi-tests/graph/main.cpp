// Seeded graphs, fused and op by op, held against a reference that upstream oneDNN vouches for.
#include <cmath>
#include <cstdio>
#include <set>
#include <stdexcept>
#include <utility>

#include "harness/queue.hpp"
#include "oneapi/dnnl/dnnl_debug.h"
#include "reference.hpp"
#include "run.hpp"

namespace {

const char *const usage = R"(usage: graphs (--record FILE | --compare FILE) [OPTION]...
  --record FILE      save the answers: run it on upstream oneDNN
  --compare FILE     hold this library against them
  --engine gpu|cpu   (gpu; a record is made on cpu)
  --family NAME      single, fusion, indexed, layers, random_dag, malformed, attention_plain,
                     attention_forms, attention_caches or attention_scratch; or the start of
                     some names (all)
  --rounds N         how often each kind of graph is drawn (2)
  --case N           that case alone
  --shards N --shard I
                     every Nth case of a family, from the Ith
  --queue FILE       share the cases with the other processes that name this new file
  --seed N           (1)
)";

struct Group {
    std::string name;
    int count; // in a round
    void (*draw)(Graph &);
    bool is_beyond_upstream = false;
};
const Group groups[] = {{"single", kind_count, draw_single},
                        {"fusion", 2 * fusion_count, draw_fusion},
                        {"indexed", indexed_count, draw_indexed, true},
                        {"layers", 4 * layer_count, draw_layer, true},
                        {"random_dag", 3, draw_random_dag},
                        {"attention_plain", attention_count, draw_attention},
                        {"attention_forms", form_count, draw_attention_form},
                        {"attention_caches", cache_count, draw_attention_on_cache, true},
                        {"attention_scratch", form_count + cache_count, draw_long_attention, true},
                        {"malformed", fault_count, draw_malformed}};

void compare(const Graph &g, const Tensors &got, const std::map<int, Nums> &want,
             const std::string &how, bool is_lenient = false) {
    for (const auto &[id, wanted] : want) {
        const Values &values = got.at(id);
        const double extra = is_lenient ? g.nodes.size() * f32_slack(values) : 0;
        Tensor output;
        output.type = g.edges[id].type == dnnl_boolean ? u8 : g.edges[id].type;
        for (size_t i = 0; i < wanted.size(); ++i) {
            const Num right(wanted[i].value, wanted[i].error + extra);
            if (!std::isfinite(right.error) || !allowed(output, right).contains(values.at(i)))
                throw std::runtime_error("#" + text(id) + "[" + text(i) + "] is " +
                                         text(values[i]) + " " + how + ", want " +
                                         text(right.value) + " +- " + text(float(right.error)));
        }
    }
}

// Holds upstream against the reference, and keeps what the reference borrows from it.
Answer checked_upstream_answer(Graph g, const Device &device) {
    Answer answer = upstream_answer(g, device);
    if (answer.status != dnnl_success) return answer;
    const Tensors all = std::exchange(answer.results, borrowed_from(g, answer.results));
    for (Edge &edge : g.edges)
        if (edge.type == bf16 || edge.type == f16) edge.type = f32;
    // Its functions are not held to OpenCL's limits.
    compare(g, all, reference(g, answer.results), "upstream", true);
    return answer;
}

void check_malformed(const Graph &g, const Device &device, const Answer &upstream) {
    const dnnl_status_t status = run(g, device, {}).status;
    if (status == dnnl_success || status != upstream.status)
        throw std::runtime_error(std::string("it gives ") + dnnl_status2str(status) +
                                 ", and upstream " + dnnl_status2str(upstream.status));
    if (last_error().find("\"drawn\"") == std::string::npos)
        throw std::runtime_error("no op is named in: " + last_error());
}

void check_scratch(const Graph &g, const Device &device) {
    const size_t bytes = scratch_of(g, device);
    if (bytes >= g.max_scratch)
        throw std::runtime_error("it takes " + text(bytes) + " bytes of scratch");
}

Tensors results(const Graph &g, const Device &device, const Manner &manner) {
    const Answer answer = run(g, device, manner);
    require(answer.status, "the graph");
    return answer.results;
}

// The family "single" holds that op against upstream.
Tensors borrowed_for_layer(Graph g, const Device &device) {
    if (g.nodes[0].kind != OP(layer_norm)) return {};
    g.nodes.resize(1);
    return borrowed_from(g, results(g, device, op_by_op_in_f32));
}

void check(const Graph &g, const Device &device, const Tensors &borrowed) {
    const auto want = reference(g, borrowed);
    const bool works_in_place = g.c.one_in(2);
    const Tensors fused = results(g, device, {true, false, works_in_place, !works_in_place});
    if (fused.size() != want.size()) throw std::runtime_error("it has other outputs");
    compare(g, fused, want, "fused");
    if (g.nodes.size() > 1) compare(g, results(g, device, op_by_op), want, "op by op");
}

} // namespace

int main(int argc, char **argv) try {
    std::setvbuf(stdout, nullptr, _IOLBF, 0);
    std::map<std::string, std::string> options{
        {"--record", ""},  {"--compare", ""}, {"--engine", "gpu"}, {"--family", ""},
        {"--rounds", "2"}, {"--case", "-1"},  {"--seed", "1"},     {"--shards", "1"},
        {"--shard", "0"},  {"--queue", ""}};
    for (int i = 1; i < argc; i += 2) {
        if (!options.count(argv[i]) || i + 1 == argc) return std::fputs(usage, stderr), 2;
        options[argv[i]] = argv[i + 1];
    }
    const bool records = !options["--record"].empty();
    Record answers = records ? Record() : load_record(options["--compare"]);
    const Device device(records || options["--engine"] == "cpu" ? dnnl_cpu : dnnl_gpu,
                        StorageKind::usm);
    const int only = std::stoi(options["--case"]);
    CaseQueue queue(options["--queue"]);
    int passed = 0, failed = 0;
    // Upstream has Dropout only inside attention. The primitives' record vouches for its mask.
    std::set<Kind> drawn, compared{OP(dropout)};
    for (const Group &group : groups)
        for (int number = 0; number < group.count * std::stoi(options["--rounds"]); ++number) {
            if (group.name.find(options["--family"]) != 0 || (only >= 0 && number != only))
                continue;
            if (records && group.is_beyond_upstream) continue;
            if (number % std::stoul(options["--shards"]) != std::stoul(options["--shard"]))
                continue;
            if (!queue.takes_next(failed)) continue;
            const std::string name = "--family " + group.name + " --case " + std::to_string(number);
            Case c(group.name, Size::small, std::stoi(options["--seed"]), number);
            Graph g(c);
            try {
                group.draw(g);
                if (records) answers[name] = checked_upstream_answer(g, device);
                if (records) continue;
                const Answer &upstream = answers[name];
                if (upstream.problem != g.describe() && !group.is_beyond_upstream)
                    throw std::runtime_error("the record lacks it");
                if (group.draw == draw_malformed) {
                    check_malformed(g, device, upstream);
                } else if (group.draw == draw_layer) {
                    check(g, device, borrowed_for_layer(g, device));
                } else if (group.is_beyond_upstream) {
                    g.max_scratch ? check_scratch(g, device) : check(g, device, {});
                } else {
                    const bool is_compared = upstream.status == dnnl_success;
                    check(g, device,
                          is_compared ? upstream.results
                                      : borrowed_from(g, results(g, device, op_by_op_in_f32)));
                    if (!is_compared)
                        std::printf("%s: not vouched for, as upstream gave %s\n", name.c_str(),
                                    dnnl_status2str(upstream.status));
                    for (const Node &node : g.nodes)
                        (is_compared ? compared : drawn).insert(node.kind);
                }
                ++passed;
            } catch (const Skip &) {
            } catch (const std::exception &error) {
                ++failed;
                std::printf("FAILED %s: %s%s\n", name.c_str(), error.what(), g.describe().c_str());
            }
        }
    if (records) return save_record(answers, options["--record"]), failed > 0;
    for (Kind kind : drawn)
        if (!compared.count(kind) && only < 0 && !queue.is_shared())
            ++failed, std::printf("FAILED: op kind %d was never compared\n", kind);
    std::printf("%d passed, %d failed\n", passed, failed);
    return failed > 0 || (passed == 0 && !queue.is_shared());
} catch (const std::exception &error) {
    std::fprintf(stderr, "graphs: %s\n", error.what());
    return 2;
}
