#include "sentry/kernel/bpf.h"

#include <errno.h>
#include <linux/filter.h>

#include "platform/base/heap.h"

enum { WORD_BITS = 32, ALL_CELLS = (1 << BPF_MEMWORDS) - 1 };

struct machine {
    uint32_t accumulator, index;
    uint32_t cells[BPF_MEMWORDS];
};

static bool arithmetic_is_valid(struct linux_filter_instruction instruction)
{
    bool constant = BPF_SRC(instruction.code) == BPF_K;
    switch (BPF_OP(instruction.code)) {
    case BPF_ADD:
    case BPF_SUB:
    case BPF_MUL:
    case BPF_AND:
    case BPF_OR:
    case BPF_XOR:
        return true;
    case BPF_DIV:
        return !constant || instruction.constant != 0;
    case BPF_LSH:
    case BPF_RSH:
        return !constant || instruction.constant < WORD_BITS;
    default:
        return instruction.code == (BPF_ALU | BPF_NEG);
    }
}

/* `following` counts the instructions after this one. */
static bool is_valid(struct linux_filter_instruction instruction, size_t following,
                     size_t input_length)
{
    switch (instruction.code) {
    case BPF_LD | BPF_W | BPF_ABS:
        return instruction.constant < input_length && instruction.constant % sizeof(uint32_t) == 0;
    case BPF_LD | BPF_MEM:
    case BPF_LDX | BPF_MEM:
    case BPF_ST:
    case BPF_STX:
        return instruction.constant < BPF_MEMWORDS;
    case BPF_LD | BPF_IMM:
    case BPF_LDX | BPF_IMM:
    case BPF_LD | BPF_LEN:
    case BPF_LDX | BPF_LEN:
    case BPF_MISC | BPF_TAX:
    case BPF_MISC | BPF_TXA:
    case BPF_RET | BPF_K:
    case BPF_RET | BPF_A:
        return true;
    case BPF_JMP | BPF_JA:
        return instruction.constant < following;
    default:
        break;
    }
    if (instruction.code > UINT8_MAX)
        return false;
    if (BPF_CLASS(instruction.code) == BPF_ALU)
        return arithmetic_is_valid(instruction);
    return BPF_CLASS(instruction.code) == BPF_JMP && BPF_OP(instruction.code) >= BPF_JEQ &&
           BPF_OP(instruction.code) <= BPF_JSET && instruction.if_true < following &&
           instruction.if_false < following;
}

/* Jumps go only forward, so one pass finds the cells that some path leaves unwritten. */
static int check_cells(const struct bpf_program *program)
{
    AUTO_FREE uint16_t *unwritten = NEW_ARRAY(uint16_t, program->length + 1);
    if (!unwritten)
        return -ENOMEM;
    unwritten[0] = ALL_CELLS;
    for (size_t at = 0; at < program->length; at++) {
        struct linux_filter_instruction instruction = program->instructions[at];
        uint16_t code = instruction.code;
        uint16_t cells = unwritten[at];
        if ((code == (BPF_LD | BPF_MEM) || code == (BPF_LDX | BPF_MEM)) &&
            cells & 1U << instruction.constant)
            return -EINVAL;
        if (code == BPF_ST || code == BPF_STX)
            cells &= ~(1U << instruction.constant);
        if (code == (BPF_JMP | BPF_JA)) {
            unwritten[at + 1 + instruction.constant] |= cells;
        } else if (BPF_CLASS(code) == BPF_JMP) {
            unwritten[at + 1 + instruction.if_true] |= cells;
            unwritten[at + 1 + instruction.if_false] |= cells;
        } else {
            unwritten[at + 1] |= cells;
        }
    }
    return 0;
}

int bpf_check(const struct bpf_program *program, size_t input_length)
{
    size_t length = program->length;
    if (length == 0 || BPF_CLASS(program->instructions[length - 1].code) != BPF_RET)
        return -EINVAL;
    for (size_t at = 0; at < length; at++) {
        if (!is_valid(program->instructions[at], length - at - 1, input_length))
            return -EINVAL;
    }
    return check_cells(program);
}

static uint32_t load(const struct machine *machine, struct linux_filter_instruction instruction,
                     struct bytes input)
{
    uint32_t word = instruction.constant;
    if (BPF_MODE(instruction.code) == BPF_ABS)
        span_copy(SPAN_OF(word), bytes_slice(input, word, sizeof(word)));
    else if (BPF_MODE(instruction.code) == BPF_MEM)
        word = machine->cells[word];
    else if (BPF_MODE(instruction.code) == BPF_LEN)
        word = (uint32_t)input.length;
    return word;
}

static uint32_t calculate(uint16_t operation, uint32_t left, uint32_t right)
{
    switch (operation) {
    case BPF_ADD:
        return left + right;
    case BPF_SUB:
        return left - right;
    case BPF_MUL:
        return left * right;
    case BPF_DIV:
        return left / right;
    case BPF_AND:
        return left & right;
    case BPF_OR:
        return left | right;
    case BPF_XOR:
        return left ^ right;
    case BPF_LSH:
        return left << right % WORD_BITS;
    case BPF_RSH:
        return left >> right % WORD_BITS;
    default:
        return -left;
    }
}

static uint32_t jump_distance(struct linux_filter_instruction instruction, uint32_t left,
                              uint32_t right)
{
    uint16_t test = BPF_OP(instruction.code);
    if (test == BPF_JA)
        return instruction.constant;
    bool holds = test == BPF_JEQ   ? left == right
                 : test == BPF_JGT ? left > right
                 : test == BPF_JGE ? left >= right
                                   : (left & right) != 0;
    return holds ? instruction.if_true : instruction.if_false;
}

uint32_t bpf_run(const struct bpf_program *program, struct bytes input, size_t *extent)
{
    struct machine machine = {0};
    for (size_t at = 0;; at++) {
        CHECK(at < program->length);
        struct linux_filter_instruction instruction = program->instructions[at];
        uint16_t code = instruction.code;
        uint32_t operand = BPF_SRC(code) == BPF_X ? machine.index : instruction.constant;
        switch (BPF_CLASS(code)) {
        case BPF_LD:
            if (BPF_MODE(code) == BPF_ABS)
                *extent = MAX(*extent, instruction.constant + sizeof(uint32_t));
            machine.accumulator = load(&machine, instruction, input);
            break;
        case BPF_LDX:
            machine.index = load(&machine, instruction, input);
            break;
        case BPF_ST:
            machine.cells[instruction.constant] = machine.accumulator;
            break;
        case BPF_STX:
            machine.cells[instruction.constant] = machine.index;
            break;
        case BPF_ALU:
            if (BPF_OP(code) == BPF_DIV && operand == 0)
                return 0;
            machine.accumulator = calculate(BPF_OP(code), machine.accumulator, operand);
            break;
        case BPF_JMP:
            at += jump_distance(instruction, machine.accumulator, operand);
            break;
        case BPF_RET:
            return BPF_RVAL(code) == BPF_A ? machine.accumulator : instruction.constant;
        default:
            if (BPF_MISCOP(code) == BPF_TAX)
                machine.index = machine.accumulator;
            else
                machine.accumulator = machine.index;
        }
    }
}
