# Stands first on PATH as `git` inside the sandbox, below a line that sets $real.
#
# Git assumes that it can write its settings, write the whole work tree and sign. Where it cannot,
# some commands stop half-way. This script makes those work, or refuses them before they start.
# It protects the repository from accidents; the mounts are what enforce the limits.

PATH=${PATH/"${0%/*}:"/}
given=("$@")
options=()
while [[ $1 == -* ]]; do
    case $1 in -C | -c | --git-dir | --work-tree | --namespace) options+=("$1") && shift ;; esac
    options+=("$1")
    shift
done

ask() { "$real" "${options[@]}" "$@" 2>/dev/null </dev/null; }

refuse() {
    echo "git $name was not run, and nothing was changed: in the sandbox, $1." >&2
    exit 1
}

# Whether an argument matches a regular expression.
has() {
    local word
    for word in "${arguments[@]}"; do [[ $word =~ ^($1)$ ]] && return; done
    return 1
}

case $1 in
    "" | add | commit | config | diff | init | log | ls-files | rev-parse | show | status)
        exec "$real" "${given[@]}" ;;
esac
read -ra words <<<"$(ask config "alias.$1" || echo "$1")"
name=${words[0]}
arguments=("${words[@]:1}" "${@:2}")
operands=()
for word in "${arguments[@]}"; do [[ $word == -* ]] || operands+=("$word"); done

case $name in
    am | branch | checkout | cherry-pick | merge | pull | rebase | remote | reset | revert) ;;
    mv | restore | sparse-checkout | stash | submodule | switch | worktree | '!'*) ;;
    *) exec "$real" "${given[@]}" ;;
esac
settings=$(ask rev-parse --path-format=absolute --git-path config) || exec "$real" "${given[@]}"
top=$(ask rev-parse --show-toplevel)

# Started in a subfolder, Warmline may change only that part of the work tree.
if [[ $top && ! -w $top ]]; then
    part="only a part of the work tree can be written"
    stays_inside() {
        local file folder
        while IFS= read -rd '' file; do
            folder=$top/$file
            until folder=${folder%/*} && [[ -d $folder ]]; do :; done
            [[ -w $folder ]] || return
        done < <(ask -C "$top" "$@" --name-only --no-renames -z)
    }
    # A path such as :/ or .. names files above the folder.
    climbs() { has '[:/].*|(.*/)?\.\.(/.*)?'; }
    case $name:${operands[0]} in
        restore:*)
            if climbs && { ! has '-S|--staged' || has '-W|--worktree'; }; then refuse "$part"; fi ;;
        stash:list | stash:show | stash:drop | stash:clear) ;;
        stash:pop | stash:apply)
            stays_inside stash show --include-untracked "${operands[@]:1:1}" || refuse "$part" ;;
        stash:branch) refuse "$part" ;;
        stash:*)
            stays_inside diff HEAD || refuse "$part"
            if has '-[a-z]*[ua][a-z]*|--all|--include-untracked'; then
                while IFS= read -rd '' file; do
                    [[ $file == */* && -w $top/${file%/*} ]] || refuse "$part"
                done < <(ask -C "$top" ls-files -z --others --exclude-standard)
            fi ;;
        pull:* | am:* | rebase:* | cherry-pick:* | revert:*) refuse "$part" ;;
        checkout:* | switch:* | merge:* | reset:*)
            if [[ $name != reset ]] || has '--hard|--merge|--keep'; then
                if has '-f|--force|--hard|--discard-changes' || climbs; then
                    stays_inside diff HEAD || refuse "$part"
                fi
                has - && operands+=('@{-1}')
                [[ $name == merge && ! ${operands[0]} ]] && operands=('@{upstream}')
                for word in "${operands[@]}"; do
                    for commit in $(ask rev-parse --quiet --verify "$word^{commit}" ||
                        ask for-each-ref '--format=%(objectname)' "refs/remotes/*/$word"); do
                        stays_inside diff HEAD "$commit" || refuse "$part"
                    done
                done
            fi ;;
    esac
fi

# Git would make or forget a worktree's branch and records, and then fail on its folder.
if [[ $name:${operands[0]} == worktree:@(add|move|remove) ]]; then
    here=$top/$(ask rev-parse --show-prefix)
    previous=
    for word in "${arguments[@]:1}"; do
        if [[ $word != -* && $previous != @(-[bB]|--reason) ]]; then
            [[ $word == /* ]] && folder=$word || folder=$here$word
            until [[ -d $folder/ ]]; do folder=${folder%/*}; done
            [[ -w $folder/ ]] || refuse "$word cannot be written"
            [[ ${operands[0]} == add ]] && break
        fi
        previous=$word
    done
fi

case $name in
    am | cherry-pick | merge | pull | rebase | revert)
        if has '-S.*|--gpg-sign.*' || [[ $(ask config --bool commit.gpgSign) == true ]]; then
            has '--abort|--quit|--ff-only|--no-gpg-sign|--no-commit|--squash' ||
                ask commit-tree -S -m trial 'HEAD^{tree}' >/dev/null ||
                refuse "git cannot sign commits"
        fi ;;
esac

[[ -w $settings ]] && exec "$real" "${given[@]}"
fixed="git cannot save its settings"
case $name:${operands[0]} in
    remote:add | remote:rename | remote:remove | remote:rm | remote:set-url) refuse "$fixed" ;;
    submodule:add | submodule:deinit) refuse "$fixed" ;;
    sparse-checkout:set | sparse-checkout:init | sparse-checkout:disable) refuse "$fixed" ;;
    branch:* | checkout:* | switch:* | worktree:add)
        has '-[qf]*t|--track(=.*)?' && refuse "$fixed, so it cannot record an upstream" ;;
esac
if [[ $name == branch ]] && has '-u.*|--(un)?set-upstream.*|--edit-description'; then
    refuse "$fixed"
fi

# To move a submodule or change its commit, git saves that submodule's settings again.
overrides=(-c branch.autoSetupMerge=false)
if [[ -d $(ask rev-parse --path-format=absolute --git-path modules) ]]; then
    case $name in
        checkout | pull | reset | restore | switch | '!'*)
            has '--recurse-submodules(=(yes|on-demand))?' && refuse "$fixed for submodules"
            if [[ $(ask config --bool submodule.recurse) == true ]]; then
                overrides+=(-c submodule.recurse=false)
                echo "In the sandbox, submodule.recurse is off: submodules stay as they are." >&2
            fi ;;
        mv)
            moved=$(ask ls-files --stage -- "${operands[@]:0:${#operands[@]}-1}")
            [[ $'\n'$moved == *$'\n160000 '* ]] && refuse "$fixed for submodules" ;;
    esac
fi

has_settings() { [[ $'\n'$(ask config --local --list --name-only) == *$'\n'"branch.$1."* ]]; }
if [[ $name == branch ]] && has '-[fqrv]*[mMcCdD][fqrv]*|--move|--copy|--delete'; then
    if has '-[fqrv]*[dD][fqrv]*|--delete'; then
        # Git deletes the branch, and warns that its settings are left.
        for old in "${operands[@]}"; do has_settings "$old" && exec "$real" "${given[@]}"; done
    else
        ((${#operands[@]} > 1)) && old=${operands[0]} || old=$(ask branch --show-current)
        has_settings "$old" && refuse "$fixed, which hold the upstream of $old"
    fi
    # The branch has no settings, so git has finished when it fails to save them.
    said=$(LC_ALL=C "$real" "${given[@]}" 2>&1)
    code=$?
    [[ $said == *"but update of config-file failed"* ]] && code=0
    while IFS= read -r line; do
        [[ ! $line || $line == *config[-\ ]file* ]] || echo "$line" >&$((code ? 2 : 1))
    done <<<"$said"
    exit $code
fi
# Otherwise git would change the files, fail to record an upstream, and leave HEAD behind.
exec "$real" "${options[@]}" "${overrides[@]}" "$@"
