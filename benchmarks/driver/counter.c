/* A plugin for QEMU 7 or 8 that prints how many instructions a program with one thread ran. */
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

/* Debian has no package with QEMU's header. */
struct qemu_plugin_tb;
size_t qemu_plugin_tb_n_insns(const struct qemu_plugin_tb *);
void qemu_plugin_register_vcpu_tb_trans_cb(uint64_t, void (*)(uint64_t, struct qemu_plugin_tb *));
void qemu_plugin_register_vcpu_tb_exec_cb(struct qemu_plugin_tb *, void (*)(unsigned, void *), int, void *);
void qemu_plugin_register_atexit_cb(uint64_t, void (*)(uint64_t, void *), void *);

int qemu_plugin_version = 1;
static unsigned long long total;

static void count_block(unsigned processor, void *length) { total += (size_t)length; }

static void watch_block(uint64_t plugin, struct qemu_plugin_tb *block) {
    qemu_plugin_register_vcpu_tb_exec_cb(block, count_block, 0, (void *)qemu_plugin_tb_n_insns(block));
}

static void report(uint64_t plugin, void *unused) { fprintf(stderr, "%llu\n", total); }

int qemu_plugin_install(uint64_t plugin, const void *info, int count, char **words) {
    qemu_plugin_register_vcpu_tb_trans_cb(plugin, watch_block);
    qemu_plugin_register_atexit_cb(plugin, report, NULL);
    return 0;
}
