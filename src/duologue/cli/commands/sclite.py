"""`duologue sclite`."""

import click

from duologue.cli.sclite_flags import run_sclite


@click.command(context_settings={"ignore_unknown_options": True, "help_option_names": ["--help"]})
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED)
def command(arguments: tuple[str, ...]) -> None:
    """Score with sclite's own flags and reports.

    \b
    -r FILE [trn|stm|ctm]      the reference
    -h FILE [trn|ctm [TITLE]]  a hypothesis; may be repeated
    -i rm|swb|spu_id|wsj|atis  how a trn id names its speaker
    -P                         read alignments (sgml) from standard input
    -e gb|euc|utf-8 [LANGUAGE] the encoding, and whose letters have case
    -s                         keep case
    -D                         (words in parentheses) may be skipped
    -F                         frag- ments match whole words
    -c [NOASCII] [DH]          align characters; keep ASCII runs; drop hyphens
    -T                         align ctm with ctm by time
    -m [ref] [hyp]             trim that side to the other's time span
    -o REPORT...               sum rsum pra all prf dtl lur spk snt sgml nl.sgml
                               none stdout (default: sum stdout)
    -O DIR, -n NAME            where reports go (default: beside the hypothesis)
    -l WIDTH                   wrap alignments (default: 1000)
    -f LEVEL                   0 does not name the files written
    -p                         write alignments (sgml) to standard output
    """
    run_sclite(arguments)
