#include "harness/record.hpp"

#include <cstdio>
#include <stdexcept>

#include "oneapi/dnnl/dnnl_debug.h"
#include "reference/epilogue.hpp"

namespace {

const std::string format_version = "primitives record 1";

class File {
public:
    File(const std::string &path, const char *mode)
        : path_(path), file_(std::fopen(path.c_str(), mode), std::fclose) {
        if (!file_) throw std::runtime_error("cannot open " + path);
    }
    void write_number(int64_t number) { write_bytes(&number, sizeof number); }
    template <class List> void write_list(const List &list) {
        write_number(list.size());
        write_bytes(list.data(), list.size() * sizeof list[0]);
    }
    int64_t read_number() {
        int64_t number;
        read_bytes(&number, sizeof number);
        return number;
    }
    template <class List> List read_list() {
        const uint64_t count = read_number();
        if (count >> 30) throw std::runtime_error(path_ + " is not a record");
        List list(count, 0);
        read_bytes(list.data(), count * sizeof list[0]);
        return list;
    }

private:
    void write_bytes(const void *data, size_t size) {
        if (size && std::fwrite(data, size, 1, file_.get()) != 1)
            throw std::runtime_error("cannot write " + path_);
    }
    void read_bytes(void *data, size_t size) {
        if (size && std::fread(data, size, 1, file_.get()) != 1)
            throw std::runtime_error(path_ + " is cut short");
    }

    std::string path_;
    std::unique_ptr<FILE, int (*)(FILE *)> file_;
};

std::string describe_md(Md md, bool with_layout) {
    const Dims dims = query_dims(md);
    if (dims.empty()) return "none";
    std::string result = dnnl_dt2str(query<Type>(md, dnnl_query_data_type)) + (" " + text(dims));
    const auto kind = query<dnnl_format_kind_t>(md, dnnl_query_format_kind);
    if (!with_layout) return result + (kind == dnnl_format_kind_any ? " any" : " resolved");
    result += std::string(" ") + dnnl_fmt_kind2str(kind);
    if (kind != dnnl_blocked) return result;
    Dims strides = query_dims(md, dnnl_query_strides);
    const Dims padded = query_dims(md, dnnl_query_padded_dims);
    for (size_t axis = 0; axis < dims.size(); ++axis)
        if (padded[axis] == 1 || volume(dims) == 0) strides[axis] = 0;
    return result + " strides " + text(strides) + " blocks " +
           text(query_dims(md, dnnl_query_inner_blks)) + " offset " +
           std::to_string(query<int64_t>(md, dnnl_query_submemory_offset_s64));
}

template <class T, class Show>
std::string answer(PdRef pd, const std::string &name, dnnl_query_t what, int index, Show show) {
    T result{};
    const dnnl_status_t status = dnnl_primitive_desc_query(pd, what, index, &result);
    return name + ": " + (status == dnnl_success ? show(result) : dnnl_status2str(status)) + "\n";
}

#define NAMED(what) std::pair(#what, dnnl_query_##what)

std::string query_parameters(Case &c, PdRef pd) {
    const auto number = [](double x) { return text(x); };
    std::string lines;
    for (auto [name, what] :
         {NAMED(primitive_kind), NAMED(prop_kind), NAMED(flags), NAMED(axis_s32), NAMED(cell_kind),
          NAMED(direction), NAMED(activation_kind)})
        lines += answer<int>(pd, name, what, 0, number);
    if (c.alg != dnnl_convolution_auto)
        lines += answer<int>(pd, "alg", dnnl_query_alg_kind, 0, number);
    // Whether LRN keeps a workspace is up to each implementation.
    if (c.alg != dnnl_lrn_across_channels && c.alg != dnnl_lrn_within_channel)
        for (auto [name, what] : {NAMED(num_of_inputs_s32), NAMED(num_of_outputs_s32)})
            lines += answer<int>(pd, name, what, 0, number);
    for (auto [name, what] :
         {NAMED(epsilon_f32), NAMED(alpha_f32), NAMED(beta_f32), NAMED(k_f32), NAMED(p_f32)})
        lines += answer<float>(pd, name, what, 0, number);
    for (auto [name, what] : {NAMED(local_size_s64), NAMED(group_size_s64)})
        lines += answer<int64_t>(pd, name, what, 0, number);
    const int spatial = std::max(c.tensors.front().rank() - 2, 0);
    for (auto [name, what] :
         {NAMED(strides), NAMED(dilations), NAMED(padding_l), NAMED(padding_r), NAMED(kernel)})
        lines += answer<const int64_t *>(pd, name, what, 0, [&](const int64_t *first) {
            return text(Dims(first, first + spatial));
        });
    return lines;
}

} // namespace

void save_record(const Record &record, const std::string &path) {
    File file(path, "wb");
    file.write_list(format_version);
    file.write_number(record.size());
    for (const auto &[key, answer] : record) {
        for (const std::string *field : {&key, &answer.problem, &answer.queries})
            file.write_list(*field);
        file.write_number(answer.status);
        file.write_number(answer.results.size());
        for (const auto &[arg, values] : answer.results) {
            file.write_number(arg);
            file.write_list(values);
        }
    }
}

Record load_record(const std::string &path) {
    File file(path, "rb");
    if (file.read_list<std::string>() != format_version)
        throw std::runtime_error(path + " is not a record of this version");
    Record record;
    for (int64_t answers = file.read_number(); answers > 0; --answers) {
        Answer &answer = record[file.read_list<std::string>()];
        answer.problem = file.read_list<std::string>();
        answer.queries = file.read_list<std::string>();
        answer.status = dnnl_status_t(file.read_number());
        for (int64_t results = file.read_number(); results > 0; --results) {
            const int arg = file.read_number();
            answer.results[arg] = file.read_list<Values>();
        }
    }
    return record;
}

std::string query_all(Case &c, PdRef pd) {
    std::string lines = query_parameters(c, pd);
    bool all_given = true;
    for (const Tensor &t : c.tensors) {
        const bool given = t.layout.kind != Layout::any;
        all_given &= given;
        if (!is_described(t.arg)) continue;
        lines += answer<Md>(pd, arg_name(t.arg), dnnl_query_exec_arg_md, t.arg,
                            [&](Md md) { return describe_md(md, given); });
    }
    for (auto [name, what] : {NAMED(src_md), NAMED(diff_src_md), NAMED(weights_md),
                              NAMED(diff_weights_md), NAMED(dst_md), NAMED(diff_dst_md)})
        for (int index = 0; index < 3; ++index)
            lines += answer<Md>(pd, name + (" " + std::to_string(index)), what, index,
                                [&](Md md) { return describe_md(md, all_given); });
    return lines;
}

void compare_status(const Answer &upstream, dnnl_status_t status) {
    // Where upstream gives up, any answer but a failure of the run time will do.
    const bool agrees = upstream.status == dnnl_unimplemented
                            ? status == dnnl_success || status == dnnl_unimplemented ||
                                  status == dnnl_invalid_arguments
                            : status == upstream.status;
    if (!agrees)
        throw std::runtime_error(std::string("creation gave ") + dnnl_status2str(status) +
                                 (status ? last_error() : "") + ", but upstream oneDNN gives " +
                                 dnnl_status2str(upstream.status));
}

void compare_queries(const Answer &upstream, const std::string &queries) {
    const auto take_line = [](const std::string &lines, size_t &at) {
        const size_t start = at;
        at = lines.find('\n', start) + 1;
        return lines.substr(start, at - 1 - start);
    };
    std::string differences;
    for (size_t ours = 0, theirs = 0; ours < queries.size() && theirs < upstream.queries.size();) {
        const std::string got = take_line(queries, ours),
                          want = take_line(upstream.queries, theirs);
        if (got != want) differences += "\n      " + got + "; upstream " + want;
    }
    if (!differences.empty()) throw std::runtime_error("queries differ" + differences);
}

void compare_results(const Answer &upstream, Case &c, const Checker &checker) {
    // Random bits follow each library's own layout, and a dynamic scale on a tie may fall either
    // way.
    if (dst_follows_results(c) || c.find(DNNL_ARG_ATTR_ROUNDING_SEED)) return;
    for (const auto &[arg, theirs] : upstream.results) {
        const Tensor &t = c[arg];
        for (size_t i = 0; i < theirs.size(); ++i) {
            const double ours = t.got[i];
            if (ours == theirs[i] || (std::isnan(ours) && std::isnan(theirs[i]))) continue;
            const Interval bounds = allowed(t, checker.want(t)[i]);
            const double width = bounds.high - bounds.low;
            const bool may_overflow = bounds.allows_nan && width > 0;
            if (!(std::fabs(ours - theirs[i]) <= width) && !may_overflow)
                throw std::runtime_error(arg_name(arg) + ": element " + std::to_string(i) + " is " +
                                         text(ours) + ", but upstream oneDNN gives " +
                                         text(theirs[i]));
        }
    }
}
