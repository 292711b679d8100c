package uverbs

import (
	"errors"
	"testing"
)

func TestChooseGID(t *testing.T) {
	table := []GIDEntry{ // as a ConnectX fills it, with holes, from worst to best
		{Index: 0, GID: gid("fe80::1"), Type: GIDRoCEv1},
		{Index: 2, GID: gid("192.0.2.1"), Type: GIDRoCEv1},
		{Index: 3, GID: gid("fe80::1"), Type: GIDRoCEv2},
		{Index: 7, GID: gid("2001:db8::1"), Type: GIDRoCEv2},
		{Index: 9, GID: gid("192.0.2.1"), Type: GIDRoCEv2},
	}
	for i, want := range table {
		if got, err := chooseGID(table[:i+1], nil); got != want || err != nil {
			t.Errorf("of the first %d, chose %v, %v", i+1, got, err)
		}
	}
	if got, _ := chooseGID(append(table, GIDEntry{Index: 11, GID: gid("192.0.2.2"), Type: GIDRoCEv2}), nil); got.Index != 9 {
		t.Errorf("of two equals, chose index %d", got.Index)
	}
	if got, err := chooseGID(table, new(0)); got != table[0] || err != nil {
		t.Errorf("index 0 gave %v, %v", got, err)
	}
	if _, err := chooseGID(table, new(1)); !errors.Is(err, ErrNoGID) {
		t.Errorf("a hole gave %v", err)
	}
	if _, err := chooseGID(nil, nil); !errors.Is(err, ErrNoGID) {
		t.Errorf("an empty table gave %v", err)
	}
}
