package uverbs

import (
	"github.com/pureverbs/pureverbs/internal/driver"
	"github.com/pureverbs/pureverbs/provider/mlx5"
	"github.com/pureverbs/pureverbs/provider/rxe"
)

// This file lets the user's code call a provider directly, with no frame or
// indirect call in between.
//
// A function that chooses between two calls is too big to inline. But the compiler
// counts a call of a parameter as small, and once the chooser is inlined it sees
// which function that is, and inlines that too. TestDataPathInlines keeps watch.

// providerQP is a QP's provider: one of these is set.
type providerQP struct {
	mlx5 *mlx5.QP
	rxe  *rxe.QP
}

func (p *providerQP) submit(m, r func(*providerQP) error) error {
	if p.mlx5 != nil {
		return m(p)
	}
	return r(p)
}

func submitMlx5(p *providerQP) error { return p.mlx5.Submit() }
func submitRxe(p *providerQP) error  { return p.rxe.Submit() }

func (p *providerQP) one(m, r func(*providerQP, uint64, Buf, Remote, driver.Verb) error, id uint64, buf Buf, at Remote, v driver.Verb) error {
	if p.mlx5 != nil {
		return m(p, id, buf, at, v)
	}
	return r(p, id, buf, at, v)
}

func oneMlx5(p *providerQP, id uint64, buf Buf, at Remote, v driver.Verb) error {
	return p.mlx5.PostOne(id, buf, at, v)
}

func writeMlx5(p *providerQP, id uint64, buf Buf, at Remote, v driver.Verb) error {
	return p.mlx5.Write(id, buf, at, SendFlags(v))
}

func oneRxe(p *providerQP, id uint64, buf Buf, at Remote, v driver.Verb) error {
	return p.rxe.PostOne(id, buf, at, v)
}

func (p *providerQP) inline(m, r func(*providerQP, uint64, []byte, Remote, driver.Verb) error, id uint64, data []byte, at Remote, v driver.Verb) error {
	if p.mlx5 != nil {
		return m(p, id, data, at, v)
	}
	return r(p, id, data, at, v)
}

func inlineMlx5(p *providerQP, id uint64, data []byte, at Remote, v driver.Verb) error {
	return p.mlx5.PostInline(id, data, at, v)
}

func inlineRxe(p *providerQP, id uint64, data []byte, at Remote, v driver.Verb) error {
	return p.rxe.PostInline(id, data, at, v)
}

func (p *providerQP) recv(m, r func(*providerQP, uint64, Buf) error, id uint64, buf Buf) error {
	if p.mlx5 != nil {
		return m(p, id, buf)
	}
	return r(p, id, buf)
}

func recvMlx5(p *providerQP, id uint64, buf Buf) error { return p.mlx5.Recv(id, buf) }
func recvRxe(p *providerQP, id uint64, buf Buf) error  { return p.rxe.Recv(id, buf) }

func (cq *CQ) poll(m, r func(*CQ, []WC) (int, error), wcs []WC) (n int, err error) {
	if cq.mlx5 != nil {
		n, err = m(cq, wcs)
	} else {
		n, err = r(cq, wcs)
	}
	return
}

func pollMlx5(cq *CQ, wcs []WC) (int, error) { return cq.mlx5.Poll(wcs) }
func pollRxe(cq *CQ, wcs []WC) (int, error)  { return cq.rxe.Poll(wcs) }
