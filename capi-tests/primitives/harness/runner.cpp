#include "harness/runner.hpp"

#include <unistd.h>

#include <chrono>
#include <csignal>
#include <cstdio>
#include <stdexcept>

#include "harness/apart.hpp"
#include "harness/infect.hpp"
#include "harness/malformed.hpp"
#include "harness/upstream_faults.hpp"
#include "oneapi/dnnl/dnnl_debug.h"

namespace {

// The options that repeat the running case, and what it is: a crash prints them too.
std::string repeat_options, crash_report;

extern "C" void report_crash(int signal) {
    [[maybe_unused]] const auto written = write(1, crash_report.data(), crash_report.size());
    std::signal(signal, SIG_DFL);
    std::raise(signal);
}

constexpr int max_redraws = 8;

const char *const only_built = "its kernels were only built";

Skip known_fault(const std::string &fault) { return {"upstream oneDNN " + fault}; }

bool is_chosen(const std::string &name, const std::string &text) {
    const bool is_negated = text[0] == '-';
    return (name.find(text.substr(is_negated)) == std::string::npos) == is_negated;
}

bool next_implementation(const Pd &pd) {
    const dnnl_status_t status = dnnl_primitive_desc_next_impl(pd.get());
    if (status != dnnl_last_impl_reached) require(status, "dnnl_primitive_desc_next_impl");
    return status == dnnl_success;
}

void check_given_descriptors(Case &c, PdRef pd) {
    for (const Tensor &t : c.tensors) {
        const bool is_operand = t.arg < DNNL_ARG_ATTR_DROPOUT_OFFSET;
        if (!is_operand || t.layout.kind > Layout::tagged) continue;
        const Desc given = make_desc(t.declared_dims(), t.type, t.layout, t.runtime_mask);
        if (t.size() && !dnnl_memory_desc_equal(given.md.get(), argument_md(pd, t.arg)))
            throw std::runtime_error(arg_name(t.arg) +
                                     ": the queried descriptor is not the given one");
    }
}

} // namespace

Runner::Runner(const Options &options)
    : options_(options), device_(options.engine, options.storage), queue_(options.queue_path) {
    if (!options.compare_path.empty()) upstream_ = load_record(options.compare_path);
    for (int signal : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT}) std::signal(signal, report_crash);
}

void Runner::run_family(const Family &family) {
    const auto start = std::chrono::steady_clock::now();
    const int passed = passed_, failed = failed_;
    for (const std::string &size : options_.sizes) {
        // Exact values hold for the given inputs alone.
        if (family.fixed_count && options_.mode != Mode::none) continue;
        const int usual = family.default_count(size);
        int end = options_.first + options_.count;
        if (family.fixed_count)
            end = options_.count < 0 ? usual : std::min(end, usual);
        else if (options_.count < 0)
            end = options_.first + (usual * options_.percent + 99) / 100;
        for (int number = options_.first; usual > 0 && number < end; ++number)
            if (dealt_++ % options_.shards == options_.shard && queue_.takes_next(failed_))
                run_one(family, size, number);
    }
    const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
    if (passed_ + failed_ > passed + failed)
        std::printf("%s: %d passed, %d failed, in %.1f s\n", family.name.c_str(), passed_ - passed,
                    failed_ - failed, time.count());
}

void Runner::run_one(const Family &family, const std::string &size, int number, int redraws) {
    const bool malformed = size == "malformed";
    const uint64_t seed = options_.seed + redraws * 1000003;
    const std::string key = "--primitive " + family.name + " --size " + size + " --seed " +
                            std::to_string(seed) + " --case " + std::to_string(number);
    repeat_options = key + (options_.engine == dnnl_cpu               ? " --engine cpu"
                            : options_.storage == StorageKind::usm    ? " --storage usm"
                            : options_.storage == StorageKind::buffer ? " --storage buffer"
                                                                      : "");
    if (options_.mode != Mode::none)
        repeat_options += options_.mode == Mode::empty ? " --mode empty" : " --mode non_finite";
    if (options_.repeats > 1) repeat_options += " --repeats " + std::to_string(options_.repeats);
    if (!upstream_.empty()) repeat_options += " --compare " + options_.compare_path;
    crash_report = "CRASHED " + repeat_options + "\n";
    implementation_.clear();
    case_failed_ = false;

    Case c(family.name,
           size == "fast" || size == "huge" ? Size::fast
           : size == "large"                ? Size::large
                                            : Size::small,
           seed, number);
    Answer answer;
    bool skipped = false;
    try {
        set_working_type(f32);
        if (redraws && c.is_empty) throw Unbounded{"its other draws have no useful bound"};
        c.is_empty |= options_.mode == Mode::empty;
        c.is_infected = options_.mode == Mode::non_finite;
        c.executions = options_.repeats;
        family.draw(c);
        if (!family.fixed_count) {
            c.attributes.user_scratchpad = c.cycle("scratchpad", 3) == 0 || c.is_infected;
            c.attributes.deterministic = c.cycle("deterministic", 5) == 0;
        }
        answer.problem = c.describe();
        crash_report += answer.problem + "\n";
        if (options_.verbose) std::printf("%s\n%s\n", key.c_str(), answer.problem.c_str());

        const auto found = upstream_.find(key);
        const Answer *upstream = found == upstream_.end() ? nullptr : &found->second;
        if (upstream && upstream->problem != answer.problem)
            throw std::runtime_error("the record holds another problem: make it with this binary");
        if (c.uses(f64) && !device_.has_f64) throw Skip{"the device has no f64"};
        if (c.uses(e3m0) && !library_is_anydnn()) throw Skip{"upstream oneDNN lacks f4_e3m0"};
        c.upstream_fault = library_is_anydnn() ? nullptr : upstream_fault(c);
        if (c.compile)
            run_partition(c);
        else if (malformed)
            run_malformed(c, upstream, answer);
        else
            run_well_formed(c, upstream, answer);
        if (upstream && upstream->status != dnnl_unimplemented)
            ++(upstream->results.empty() ? statuses_compared_ : results_compared_);
    } catch (const Skip &skip) {
        skipped = ++skipped_[skip.reason];
    } catch (const Unbounded &unbounded) {
        // It has run, but shown too little, so another seed's case takes its place.
        if (options_.verbose) std::printf("    %s\n", unbounded.what.c_str());
        if (!case_failed_ && !family.fixed_count && redraws < max_redraws)
            return ++redrawn_, run_one(family, size, number, redraws + 1);
        if (!case_failed_) report_failure(c, unbounded.what);
    } catch (const std::exception &error) {
        report_failure(c, error.what());
    }
    if (!skipped) ++(case_failed_ ? failed_ : passed_);
    const bool answered = !skipped || !answer.queries.empty();
    if (answered && !case_failed_ && !options_.record_path.empty())
        recorded_[key] = std::move(answer);
}

// anyDNN's first implementation, or upstream's last: its reference one.
Pd Runner::create(Case &c, PdRef hint, dnnl_status_t &status) {
    if (const char *crash = library_is_anydnn() ? nullptr : upstream_crash(c))
        throw known_fault(crash);
    if (c.is_beyond_upstream && !library_is_anydnn()) throw Skip{"beyond upstream oneDNN"};
    const Pd pd = create_pd(c, device_, hint, status);
    if (pd && !library_is_anydnn())
        while (next_implementation(pd)) {}
    return pd;
}

void Runner::run_well_formed(Case &c, const Answer *upstream, Answer &answer) {
    const Pd hint = c.forward ? create(*c.forward, nullptr, answer.status) : nullptr;
    const Pd pd = answer.status == dnnl_success ? create(c, hint.get(), answer.status) : nullptr;
    if (upstream) compare_status(*upstream, answer.status);
    if (answer.status == dnnl_unimplemented && !library_is_anydnn())
        throw Skip{"unimplemented in upstream oneDNN on this CPU"};
    if (answer.status == dnnl_out_of_memory && c.is_stretched())
        throw Skip{"the device has no room for its scratch"};
    require(answer.status, c.forward && !hint ? "creating the forward pass" : "creation");
    answer.queries = query_all(c, pd.get());
    const auto run = [&] {
        run_implementations(c, hint.get(), pd, upstream);
        for (Tensor &t : c.tensors)
            if (t.is_output) answer.results[t.arg] = std::move(t.got);
        return !case_failed_;
    };
    if (!c.upstream_fault)
        run();
    else if (!succeeds_apart(run, answer))
        throw known_fault(c.upstream_fault);
    if (upstream) compare_queries(*upstream, answer.queries);
}

void Runner::run_implementations(Case &c, PdRef hint, const Pd &pd, const Answer *upstream) {
    Bytes workspace;
    if (hint && !query_dims(argument_md(hint, DNNL_ARG_WORKSPACE)).empty()) {
        implementation_ = implementation_name(hint) + " (the forward pass)";
        Checker checker(*c.forward);
        execute(*c.forward, device_, hint, workspace);
        checker.check_results();
        implementation_.clear();
    }
    if (c.is_infected) infect(c, !workspace.empty());
    Checker checker(c);
    differentiated_ += check_finite_differences(c);
    bool ran = false;
    do {
        implementation_ = implementation_name(pd.get());
        if (!is_chosen(implementation_, options_.kernel)) continue;
        if (c.has_vast_sum && implementation_ == "ocl:ref") continue;
        if (options_.only_builds) {
            launch_of(device_, pd.get());
            continue;
        }
        if (options_.verbose) std::printf("    on %s\n", implementation_.c_str());
        const char *kind = dnnl_prim_kind2str(primitive_kind(pd.get()));
        ++by_implementation_[kind + (" " + implementation_)];
        try {
            check_given_descriptors(c, pd.get());
            execute(c, device_, pd.get(), workspace);
            checker.check_results();
            if (upstream) compare_results(*upstream, c, checker);
        } catch (const std::runtime_error &error) {
            report_failure(c, error.what());
        }
        ran = true;
    } while (library_is_anydnn() && !options_.only_first && next_implementation(pd));
    if (!ran) throw Skip{options_.only_builds ? only_built : "no implementation has that name"};
    if (!case_failed_) checker.require_bounds();
}

// A partition has one implementation, which ANYDNN_TIER chooses.
void Runner::run_partition(Case &c) {
    if (!library_is_anydnn()) throw Skip{"the tests of graphs compare those"};
    if (!device_.has_pointers()) throw Skip{"a graph takes pointers, which the device lacks"};
    if (options_.only_builds) {
        c.compile(device_);
        throw Skip{only_built};
    }
    if (c.is_infected) infect(c, false);
    Checker checker(c);
    Bytes workspace;
    execute(c, device_, nullptr, workspace);
    checker.check_results();
    ++by_implementation_["a partition"];
    checker.require_bounds();
}

void Runner::run_malformed(Case &c, const Answer *upstream, Answer &answer) {
    // Corrupting a problem that is refused anyway would show nothing.
    const Pd hint = c.forward ? create(*c.forward, nullptr, answer.status) : nullptr;
    if (answer.status != dnnl_success || !create(c, hint.get(), answer.status))
        throw Skip{"refused before it was made malformed"};
    const Corruption change = corrupt(c);
    c.notes += " (malformed: " + change.description + ")";
    crash_report += c.describe() + "\n";
    try {
        create(c, hint.get(), answer.status);
    } catch (const std::exception &) {
        throw Skip{"the malformed descriptor or attribute cannot be made"};
    }
    if (answer.status == dnnl_success && !library_is_anydnn())
        if (const char *oversight = upstream_oversight(c, change)) throw known_fault(oversight);
    // A lone run-time dim is both a mismatch and unsupported, so either refusal is true.
    const bool refused_twice_over = upstream && change.kind == Corruption::runtime_axis &&
                                    c.family != "matmul" && c.family != "matmul_runtime_dims" &&
                                    upstream->status == dnnl_invalid_arguments &&
                                    answer.status == dnnl_unimplemented;
    if (upstream && !refused_twice_over) compare_status(*upstream, answer.status);
    if (answer.status != dnnl_invalid_arguments && answer.status != dnnl_unimplemented)
        require(answer.status, "creation");
}

void Runner::report_failure(const Case &c, const std::string &what) {
    case_failed_ = true;
    std::printf("FAILED %s\n%s\n    %s%s\n", repeat_options.c_str(), c.describe().c_str(),
                implementation_.empty() ? "" : ("on " + implementation_ + ": ").c_str(),
                what.c_str());
}

int Runner::finish() {
    if (!options_.record_path.empty()) save_record(recorded_, options_.record_path);
    for (const auto &[name, count] : by_implementation_)
        std::printf("%6d on %s\n", count, name.c_str());
    int skipped = 0;
    for (const auto &[reason, count] : skipped_) {
        std::printf("%6d skipped: %s\n", count, reason.c_str());
        skipped += count;
    }
    std::printf("%6d drawn again, since their bounds checked little\n", redrawn_);
    std::printf("%6d gradients checked by finite differences\n", differentiated_);
    if (!options_.compare_path.empty())
        std::printf("%6d results and %d other answers compared with upstream oneDNN\n",
                    results_compared_, statuses_compared_);
    std::printf("%d passed, %d failed, %d skipped\n", passed_, failed_, skipped);
    return failed_ > 0 || (passed_ == 0 && !options_.only_builds && !queue_.is_shared());
}
