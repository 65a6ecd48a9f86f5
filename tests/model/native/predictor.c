/* A tournament branch predictor: by address or by recent history, whichever has done better. */
#include "model.h"

static void nudge(int8_t *counter, bool up)
{
    if (up ? *counter < 3 : *counter > -4)
        *counter += up ? 1 : -1;
}

static bool predict_direction(struct predictor *predictor, uint32_t slot, bool taken)
{
    int8_t *by_address = &predictor->by_address[slot];
    int8_t *by_history = &predictor->by_history[(slot ^ predictor->history) % PREDICTOR_SIZE];
    bool address_is_right = (*by_address >= 0) == taken, history_is_right = (*by_history >= 0) == taken;
    bool right = predictor->history_is_better[slot] > 0 ? history_is_right : address_is_right;

    if (address_is_right != history_is_right)
        nudge(&predictor->history_is_better[slot], history_is_right);
    nudge(by_address, taken);
    nudge(by_history, taken);
    predictor->history = predictor->history << 1 | taken;
    return right;
}

bool predict(struct predictor *predictor, const struct instruction *branch, uint32_t next_pc)
{
    uint32_t slot = branch->pc / 4 % PREDICTOR_SIZE;
    if (branch->kind == CONDITIONAL)
        return predict_direction(predictor, slot, next_pc != branch->pc + 4);
    if (branch->kind != INDIRECT_JUMP && branch->kind != INDIRECT_CALL)
        return true;
    bool right = predictor->last_target[slot] == next_pc;
    predictor->last_target[slot] = next_pc;
    return right;
}
