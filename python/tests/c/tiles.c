// Calls `product` on arrays from the file "factors", and writes its result to "sums". The arguments are the rows, the
// columns, the depth, and "refuse" to have the system deny AMX.
//
// Where there is no AMX, each of its instructions traps and is carried out here, as Intel's manual defines it.
#define _GNU_SOURCE
#include <assert.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>

#include "product.h"

static _Thread_local uint8_t shapes[64];
static _Thread_local uint8_t tiles[8][16][64];
static _Atomic int products;
static int is_refused, is_real;

static int rows_of(int tile) { return shapes[48 + tile]; }
static int bytes_of(int tile) { return shapes[16 + 2 * tile]; }

static float widened(const uint8_t *half) {
    uint32_t bits = (uint32_t)(half[0] | half[1] << 8) << 16;
    float value;
    memcpy(&value, &bits, 4);
    return value;
}

// The `prefix` tells which bytes are signed.
static void add_group(uint8_t *sum, const uint8_t *left, const uint8_t *right, int is_float, int prefix) {
    union { float real; int32_t whole; } total;
    memcpy(&total, sum, 4);
    for (int at = 0; at < 4; at += is_float ? 2 : 1) {
        if (is_float) {
            total.real += widened(left + at) * widened(right + at);
        } else {
            total.whole += (prefix & 2 ? (int8_t)left[at] : left[at]) * (prefix & 1 ? (int8_t)right[at] : right[at]);
        }
    }
    memcpy(sum, &total, 4);
}

static void multiply(int sum, int left, int right, int is_float, int prefix) {
    assert(sum != left && sum != right && left != right && rows_of(sum) > 0);
    assert(rows_of(sum) == rows_of(left) && bytes_of(sum) == bytes_of(right) && bytes_of(left) == 4 * rows_of(right));
    for (int row = 0; row < rows_of(sum); row++) {
        for (int at = 0; at < bytes_of(sum); at += 4) {
            for (int group = 0; group < rows_of(right); group++) {
                add_group(&tiles[sum][row][at], &tiles[left][row][4 * group], &tiles[right][group][at], is_float, prefix);
            }
        }
    }
    products++;
}

static void emulate(int signal, siginfo_t *info, void *context) {
    static const int numbered[] = {REG_RAX, REG_RCX, REG_RDX, REG_RBX, REG_RSP, REG_RBP, REG_RSI, REG_RDI,
                                   REG_R8,  REG_R9,  REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15};
    greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
    const uint8_t *code = info->si_addr;
    assert(signal == SIGILL && code[0] == 0xc4 && (code[1] & 0x1f) == 2);
    const int prefix = code[2] & 3, opcode = code[3], mode = code[4] >> 6, tile = code[4] >> 3 & 7;
    const int has_index = mode != 3 && (code[4] & 7) == 4;
    const int base = (code[4 + has_index] & 7) | (~code[1] >> 2 & 8);
    uint8_t *address = (uint8_t *)registers[numbered[base]];
    assert(mode != 2 && (mode != 1 || code[5 + has_index] == 0));
    registers[REG_RIP] += 5 + has_index + (mode == 1);

    if (opcode == 0x49) {
        memset(tiles, 0, sizeof tiles);
        mode == 3 ? memset(shapes, 0, 64) : memcpy(shapes, address, 64);
        assert(mode == 3 || shapes[0] == 1);
    } else if (opcode == 0x4b) {
        const int64_t stride = registers[numbered[(code[5] >> 3 & 7) | (~code[1] >> 3 & 8)]] * (1 << (code[5] >> 6));
        assert(rows_of(tile) > 0 && rows_of(tile) <= 16 && bytes_of(tile) <= 64);
        for (int row = 0; row < rows_of(tile); row++, address += stride) {
            prefix == 3 ? memcpy(tiles[tile][row], address, bytes_of(tile)) : memcpy(address, tiles[tile][row], bytes_of(tile));
        }
    } else {
        assert(opcode == 0x5e || opcode == 0x5c);
        multiply(tile, code[4] & 7, ~code[2] >> 3 & 7, opcode == 0x5c, prefix);
    }
}

long __real_syscall(long number, ...);

// The linker sends the request for tiles here.
long __wrap_syscall(long number, long what, long part) {
    if (is_refused) return -1;
    is_real = __real_syscall(number, what, part) == 0;
    return sigaction(SIGILL, &(struct sigaction){.sa_sigaction = emulate, .sa_flags = SA_SIGINFO}, NULL);
}

static halide_buffer_t matrix(struct halide_type_t type, int width, int height, halide_dimension_t *dims) {
    dims[0] = (halide_dimension_t){0, width, 1, 0};
    dims[1] = (halide_dimension_t){0, height, width, 0};
    return (halide_buffer_t){.host = malloc(width * height * type.bits / 8), .type = type, .dimensions = 2, .dim = dims};
}

int main(int count, char **words) {
    const int rows = atoi(words[1]), columns = atoi(words[2]), depth = atoi(words[3]);
    is_refused = count > 4;
    const struct halide_filter_argument_t *arguments = product_metadata()->arguments;
    halide_dimension_t dims[3][2];
    halide_buffer_t left = matrix(arguments[0].type, depth, rows, dims[0]);
    halide_buffer_t right = matrix(arguments[1].type, columns, depth, dims[1]);
    halide_buffer_t sums = matrix(arguments[2].type, columns, rows, dims[2]);
    FILE *factors = fopen("factors", "rb"), *result = fopen("sums", "wb");
    const size_t bytes = left.type.bits / 8;
    assert(fread(left.host, bytes * depth * rows, 1, factors) && fread(right.host, bytes * depth * columns, 1, factors));
    assert(product(&left, &right, &sums) == 0 && fwrite(sums.host, 4 * rows * columns, 1, result));
    puts(is_real || products > 0 ? "tiles" : "vectors");
    return fclose(result);
}
