// Books transfers to accounts in a hash table that the caches cannot hold, at fees from a small tree.
#include <cstdio>
#include <map>
#include <unordered_map>
#include <vector>

#include "model.h"

namespace bank {

constexpr uint32_t ACCOUNTS = 8000, TRANSFERS = 16000, FEE_BANDS = 64;

struct Entity {
    uint32_t id;
};

struct Account : Entity {
    Account() {}
    char owner[124];
    long balance = 0;
    char address[128];
};

struct Transfer {
    uint32_t account, amount;
};

class Ledger {
public:
    NOINLINE void open_accounts();
    NOINLINE long book(const std::vector<Transfer> &transfers);
    NOINLINE long charge_fees(const std::vector<Transfer> &transfers) const;

private:
    std::unordered_map<uint32_t, Account> accounts;
    std::map<uint32_t, long> fees;
};

void Ledger::open_accounts()
{
    accounts.reserve(ACCOUNTS);
    for (uint32_t id = 0; id < ACCOUNTS; id++) {
        Account &account = accounts[id];
        account.id = id;
        MARK_OBJECTS(bank::Account, &account, 1);
    }
    for (uint32_t band = 1; band <= FEE_BANDS; band++)
        fees[band * 100] = band;
}

long Ledger::book(const std::vector<Transfer> &transfers)
{
    long total = 0;
    for (const Transfer &transfer : transfers) {
        Account &account = accounts.find(transfer.account)->second;
        account.balance += transfer.amount;
        total += account.balance;
    }
    return total;
}

long Ledger::charge_fees(const std::vector<Transfer> &transfers) const
{
    long total = 0;
    for (size_t i = 0; i < transfers.size(); i += 8)
        total += fees.lower_bound(transfers[i].amount)->second;
    return total;
}

NOINLINE std::vector<Transfer> make_transfers()
{
    std::vector<Transfer> transfers(TRANSFERS);
    MARK_OBJECTS(bank::Transfer, transfers.data(), transfers.size());
    uint64_t seed = 1;
    for (Transfer &transfer : transfers)
        transfer = {next_random(&seed) % ACCOUNTS, next_random(&seed) % (FEE_BANDS * 100)};
    return transfers;
}

} // namespace bank

int main(int argc, char **argv)
{
    // Never freed, so that the marked objects live to the end.
    auto *ledger = new bank::Ledger;
    MARK_OBJECTS(bank::Ledger, ledger, 1);
    ledger->open_accounts();
    const auto transfers = bank::make_transfers();
    long total = 0;
    for (long rounds = 4 * work_factor(argc, argv); rounds; rounds--)
        total += ledger->book(transfers) - ledger->charge_fees(transfers);
    std::printf("%ld\n", total);
}
