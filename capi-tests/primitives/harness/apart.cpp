#include "harness/apart.hpp"

#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <stdexcept>

bool succeeds_apart(const std::function<bool()> &run, Answer &answer) {
    constexpr unsigned max_seconds = 60;
    const std::unique_ptr<FILE, int (*)(FILE *)> file(std::tmpfile(), std::fclose);
    const pid_t child = file ? fork() : -1;
    if (child < 0) throw std::runtime_error("cannot start a process for the case");
    const std::string path = "/dev/fd/" + std::to_string(fileno(file.get()));
    if (child == 0) try {
            alarm(max_seconds);
            for (FILE *stream : {stdout, stderr})
                if (!std::freopen("/dev/null", "w", stream)) _exit(1);
            if (!run()) _exit(1);
            save_record({{"", answer}}, path);
            _exit(0);
        } catch (...) {
            _exit(1);
        }
    int status = 0;
    if (waitpid(child, &status, 0) != child || status != 0) return false;
    answer = load_record(path).at("");
    return true;
}
